#pragma once

#include <span>
#include <vector>

#include "et/comm/job_match.h"

namespace et {

struct ShrunkJob {
  std::vector<CallLog> ranks;           // Every call names its group.
  std::vector<std::vector<bool>> kept;  // For each rank, which of its recorded calls remain.
};

// The communication among the first `world_size` ranks of a runnable job. Each group keeps the
// members that remain, and each pair of them exchanges what it did. A root that is gone passes to
// the group's first member; transfers with a rank that is gone are dropped.
ShrunkJob Shrink(std::span<const CallLog> ranks, const JobMatch& match, int world_size);

}  // namespace et
