#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "et/comm/job_match.h"
#include "et/driver/rank_result.h"

namespace et {

// Compares what each rank received with what the others sent: every byte of data that is only
// moved, and samples of a reduction, within its rounding error. Reports REPLAY-008, and returns
// how many of each rank's calls were right. `results` are those of a finished, verifying replay.
std::vector<std::int64_t> VerifyCollectives(std::span<const CallLog> ranks, const JobMatch& match,
                                            std::span<const RankResult> results,
                                            Findings& findings);

}  // namespace et
