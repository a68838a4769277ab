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
  NodeIndex outer = kNoNode;  // `node`, or the c10d operator around it.
  TensorList inputs;
  TensorList outputs;
  Fact<bool> blocks;  // Whether the call is synchronous.
  // The sends and receives of one batch_isend_irecv share this number. Only recent NCCL records
  // have it.
  std::optional<std::int64_t> transfer_number;

  // From the notes: the first node after the job's wait for this call returned.
  std::optional<NodeIndex> waited_before;
  // From the notes: the first node that may safely use the call's buffers. Empty if unknown.
  std::optional<NodeIndex> safe_from;

  // From the notes: this rank only reads its buffers, as the root of a broadcast or a non-root rank
  // of a reduce does.
  bool only_reads = false;

  // Sets the tensors and the sizes that follow from them. The kind must be set.
  void SetBuffers(TensorList in, TensorList out);
};

struct RecordedWait {
  NodeIndex node = kNoNode;
  // Indices into RecordedComms::calls: several for a batch of sends and receives, none for work
  // that was issued before the recording began.
  std::vector<std::size_t> calls;
};

// One rank's communication. A functional collective, a c10d:: operator and an NCCL record may all
// describe the same call. It then appears once, with their facts merged.
struct RecordedComms {
  std::vector<DeclaredGroup> groups;
  std::vector<RecordedCall> calls;  // In the order issued.
  std::vector<RecordedWait> waits;  // Only NCCL records waits.
  Findings findings;
};

// A recorded rank or group size as an int. A value out of range stays out of range, so that the
// rules reject it.
inline std::optional<int> AsRank(const Value& value) {
  const auto number = value.integer();
  if (!number) return std::nullopt;
  return static_cast<int>(std::clamp<std::int64_t>(*number, -kMaxRanks, kMaxRanks));
}

}  // namespace et
