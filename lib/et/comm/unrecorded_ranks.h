#pragma once

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "et/comm/job_match.h"

namespace et {

struct FilledJob {
  Findings findings;  // Only the faults among the recorded ranks.
  // Empty if the recorded ranks have an error or an ambiguous group, or the filled job cannot run.
  std::optional<JobMatch> match;
  std::vector<CallLog> ranks;            // One log for every rank of the job.
  std::vector<std::size_t> copied_from;  // For each rank, the index of its recorded log.
};

// Builds a whole job from the `recorded` ranks, which are sorted by rank. Each unrecorded rank
// copies the calls of the nearest recorded rank in its pipeline stage, and issues them on its own
// groups along the same mesh axes.
FilledJob AddUnrecordedRanks(std::span<const CallLog> recorded, int world_size,
                             const GivenGroups& given);

}  // namespace et
