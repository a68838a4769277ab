#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "et/comm/job_match.h"

namespace et {

struct FilledJob {
  Findings findings;  // Only what the recorded ranks show among themselves.
  // Empty if they are at fault, or if the job that follows from them could not run.
  std::optional<JobMatch> match;
  std::vector<CallLog> ranks;      // All of the job's.
  std::vector<std::size_t> likes;  // For each, the index of the recorded rank that it copies or is.
};

// The whole job, from the `recorded` ranks in rising order. Each other rank issues the calls of the
// nearest one that has its place in a pipeline, on its own groups of the same axes.
FilledJob AddUnrecordedRanks(std::span<const CallLog> recorded, int world_size,
                             const GivenGroups& given);

}  // namespace et
