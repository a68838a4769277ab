#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "et/comm/job_match.h"
#include "et/driver/rank_result.h"

namespace et {

// Compares what each rank received with what the others sent: every byte of data that is only
// moved, and samples of a reduction, within its rounding error. Reports REPLAY-008, and returns how
// many of each rank's calls were right. `results` must come from a finished replay with
// ReplayRequest::verifies set.
std::vector<std::int64_t> VerifyCollectives(std::span<const CallLog> ranks, const JobMatch& match,
                                            std::span<const RankResult> results,
                                            Findings& findings);

}  // namespace et
