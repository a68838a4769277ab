#pragma once

#include <span>
#include <vector>

#include "et/comm/job_match.h"

namespace et {

struct ShrunkJob {
  std::vector<CallLog> ranks;           // Every call names its group.
  std::vector<std::vector<bool>> kept;  // For each rank, which of its recorded calls remain.
};

// The communication among the first `world_size` ranks of a runnable job. Each group keeps its
// remaining members, and each pair of them exchanges as much data as before. If a root is removed,
// the group's first member becomes the root. Sends and receives with a removed rank are dropped.
ShrunkJob Shrink(std::span<const CallLog> ranks, const JobMatch& match, int world_size);

}  // namespace et
