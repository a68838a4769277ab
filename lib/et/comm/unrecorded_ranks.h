#pragma once

#include <cstddef>
#include <optional>
#include <set>
#include <span>
#include <vector>

#include "et/comm/job_match.h"

namespace et {

// A job's ranks as a device mesh, whose axes are inferred from the strides of its groups.
class RankGrid {
 public:
  explicit RankGrid(int world_size) : strides_{1, world_size} {}

  // These add mesh axes. Both ignore a stride that does not fit the axes found so far.
  void AddGroup(std::vector<int> members);
  void AddStride(int stride);

  // The strides of the axes on which the two ranks have different coordinates.
  std::set<int> AxesBetween(int first, int second) const;

  // Shifts `members` along each axis by the distance from rank `from` to rank `to`.
  std::vector<int> Move(std::span<const int> members, int from, int to) const;

 private:
  std::set<int> strides_;  // Each divides the next, and the last is the world size.
};

struct FilledJob {
  Findings findings;  // Covers only the recorded ranks, not the copies.
  // Empty if the recorded ranks have an error or an ambiguous group, or the filled job cannot run.
  std::optional<JobMatch> match;
  std::vector<CallLog> ranks;            // One log for every rank of the job.
  std::vector<std::size_t> copied_from;  // For each rank, the index in `recorded` of its source.
};

// Builds a whole job from the `recorded` ranks, which are sorted by rank. Each unrecorded rank
// copies the calls of the nearest recorded rank in its pipeline stage, and issues them on its own
// groups along the same mesh axes.
FilledJob AddUnrecordedRanks(std::span<const CallLog> recorded, int world_size,
                             const GivenGroups& given);

}  // namespace et
