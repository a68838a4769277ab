#ifndef ET_MATCH_SHRINK_H_
#define ET_MATCH_SHRINK_H_

#include <span>
#include <vector>

#include "et/match/job_match.h"

namespace et {

struct ShrunkJob {
  std::vector<RankComms> ranks;         // Every call names its group.
  std::vector<std::vector<bool>> kept;  // For each rank, which of its recorded calls remain.
};

// The communication among the first `world_size` ranks of a runnable job. Each group keeps the
// members that remain, and each pair of them exchanges what it did. A root that is gone passes to
// the group's first member; transfers with a rank that is gone are dropped.
ShrunkJob Shrink(std::span<const RankComms> ranks, const JobMatch& match, int world_size);

}  // namespace et

#endif  // ET_MATCH_SHRINK_H_
