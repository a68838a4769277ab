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
  NodeIndex node = kNoNode;   // The node that describes the call best.
  NodeIndex outer = kNoNode;  // `node`, or the c10d operator around it.
  TensorList inputs;
  TensorList outputs;
  Fact<bool> blocks;  // Whether the call is synchronous.
  // The sends and receives of one batch_isend_irecv share this number. It is set only in traces
  // from recent NCCL backends.
  std::optional<std::int64_t> transfer_number;

  // From the notes: the first node after the job's wait for this call returned.
  std::optional<NodeIndex> waited_before;
  // From the notes: the first node that may safely use the call's buffers. Empty if unknown.
  std::optional<NodeIndex> safe_from;

  // From the notes: the call does not write this rank's buffers. True for the root of a broadcast
  // and the non-root ranks of a reduce.
  bool only_reads = false;

  // Sets `inputs`, `outputs` and the collective's sizes and dtypes. Set `collective.kind` first.
  void SetBuffers(TensorList in, TensorList out);
};

struct RecordedWait {
  NodeIndex node = kNoNode;
  // Indices into RecordedComms::calls: several for a batch of sends and receives, none for work
  // that was issued before the recording began.
  std::vector<std::size_t> calls;
};

// One rank's communication. A functional collective, a c10d:: operator and a record_param_comms
// node may all describe the same call. They are then merged into one entry of `calls`.
struct RecordedComms {
  std::vector<DeclaredGroup> groups;
  std::vector<RecordedCall> calls;  // In the order issued.
  std::vector<RecordedWait> waits;  // Empty for Gloo, since only NCCL records its waits.
  Findings findings;
};

// Converts a recorded rank or group size to int. Clamps instead of wrapping, so that an invalid
// value stays invalid and the rules reject it.
inline std::optional<int> AsRank(const Value& value) {
  const auto number = value.integer();
  if (!number) return std::nullopt;
  return static_cast<int>(std::clamp<std::int64_t>(*number, -kMaxRanks, kMaxRanks));
}

}  // namespace et
