#ifndef ET_CHAKRA_DEADLOCK_H_
#define ET_CHAKRA_DEADLOCK_H_

#include <span>
#include <vector>

#include "et/chakra/order.h"
#include "et/match/job_match.h"

namespace et::chakra {

// Whether the simulator, which runs one collective or send of a rank at a time, gets through the
// files. `gates` has each rank's, and the ranks must agree on their calls.
void CheckForDeadlock(std::span<const RankComms> ranks, const JobMatch& match,
                      std::span<const std::vector<Gate>> gates, Findings& findings);

}  // namespace et::chakra

#endif  // ET_CHAKRA_DEADLOCK_H_
