#ifndef ET_DRIVER_VERIFY_COLLECTIVES_H_
#define ET_DRIVER_VERIFY_COLLECTIVES_H_

#include <cstdint>
#include <span>
#include <vector>

#include "et/driver/rank_result.h"
#include "et/match/job_match.h"

namespace et {

// Compares what each rank received with what the others sent: every byte of data that is only
// moved, and samples of a reduction, within its rounding error. Reports REPLAY-008, and returns
// how many of each rank's calls were right. `results` are those of a finished, verifying replay.
std::vector<std::int64_t> VerifyCollectives(std::span<const RankComms> ranks, const JobMatch& match,
                                            std::span<const RankResult> results,
                                            Findings& findings);

}  // namespace et

#endif  // ET_DRIVER_VERIFY_COLLECTIVES_H_
