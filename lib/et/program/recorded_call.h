#pragma once

#include <algorithm>
#include <optional>

#include "et/base/limits.h"
#include "et/comm/collective.h"
#include "et/trace/trace.h"

namespace et {

// A collective together with its place in the trace.
struct RecordedCall {
  Collective collective;
  NodeIndex node = kNoNode;   // The node that describes it best.
  NodeIndex outer = kNoNode;  // That node, or the c10d operator around it.
  TensorList inputs;
  TensorList outputs;
  Fact<bool> blocks;  // It is waited for at once.
  // Of a transfer in a recent NCCL record. Those of one batch_isend_irecv share it.
  std::optional<std::int64_t> transfer_number;

  // By the notes: the first node after the job's wait for it had ended, and the first from which
  // the job may use its buffers. The second is empty if that cannot be told.
  std::optional<NodeIndex> waited_before;
  std::optional<NodeIndex> safe_from;

  bool only_reads = false;  // By the notes: it is the root of a broadcast, or a reduce to another.

  // Sets the tensors and the sizes that follow from them. The kind must be set.
  void SetBuffers(TensorList in, TensorList out);
};

struct RecordedWait {
  NodeIndex node = kNoNode;
  // Into RecordedComms::calls: several for a batch of sends and receives, none for work that was
  // issued before the recording began.
  std::vector<std::size_t> calls;
};

// One rank's communication. A call that a functional collective, a c10d:: operator and an NCCL
// record all describe is here once, with what each of them knows.
struct RecordedComms {
  std::vector<DeclaredGroup> groups;
  std::vector<RecordedCall> calls;  // In the order issued.
  std::vector<RecordedWait> waits;  // NCCL's. Gloo records none.
  Findings findings;
};

// A recorded rank or size as an int. Absurd values stay absurd, for the rules to reject.
inline std::optional<int> AsRank(const Value& value) {
  const auto number = value.integer();
  if (!number) return std::nullopt;
  return static_cast<int>(std::clamp<std::int64_t>(*number, -kMaxRanks, kMaxRanks));
}

}  // namespace et
