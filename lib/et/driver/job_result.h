#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "et/base/finding.h"
#include "et/base/result.h"
#include "et/driver/rank_result.h"
#include "et/launch/supervisor.h"

namespace et {

struct JobResult {
  std::vector<RankResult> ranks;              // In rank order, without ranks that returned nothing.
  Findings findings;                          // The ranks' findings, and any crash or stall.
  bool finished = false;                      // Every rank ran to its end.
  std::optional<std::int64_t> right_results;  // How many collective results passed, if checked.
};

// Merges the results of all ranks. Fails with the error of the first rank that has one.
Result<JobResult> CombineResults(std::vector<RankResult> results);

// Combines the results of supervised processes, and adds any crash, stall or memory overrun.
Result<JobResult> ReadResults(const Result<SupervisedRun>& run);

// Combines the results that ranks left in a request's `results_folder`.
Result<JobResult> ReadResults(const std::filesystem::path& folder);

// Writes `results` to `folder`, a request's `results_folder`. Normally rank 0 writes the results of
// all ranks; after a failure, each rank writes its own.
Status LeaveResults(const std::filesystem::path& folder, int rank,
                    const std::vector<RankResult>& results);

}  // namespace et
