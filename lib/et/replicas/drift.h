#pragma once

#include "et/replicas/causes.h"
#include "et/replicas/peers.h"

namespace et {

// The parameters of one group that differ for one reason.
struct Drift {
  DriftCause cause;  // That of the largest parameter.
  int peer = 0;
  std::vector<int> parameters;  // The largest comes first.
  std::int64_t later_step =
      0;  // If they were equal after the recording, the first known not to be.
  // A dry run saw the ranks treat them differently, but lacks the values that came of it.
  bool is_unproven = false;
  int changing_rank = 0;  // For those, the rank whose lineage has `cause.place`.
};

// Compares the group's first rank with each other one. With `has_swaps`, gradients that the ranks
// swapped are taken to explain what nothing else does.
std::vector<Drift> FindDrifts(const TracedJob& job, const ReplicaGroup& group, bool has_swaps);

}  // namespace et
