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
  std::vector<RankResult> ranks;  // In order; those that handed back nothing are left out.
  Findings findings;              // The ranks' own, and any crash or stall.
  bool finished = false;          // Every rank ran to its end.
  std::optional<std::int64_t> right_results;  // Of collectives, if the request checks them.
};

// What the results of all ranks, however gathered, amount to.
Result<JobResult> CombineResults(std::vector<RankResult> results);

// The same for processes that ran under a supervisor, with what it saw of them.
Result<JobResult> ReadResults(const Result<SupervisedRun>& run);

// The same for ranks that left their results in a request's `results_folder`.
Result<JobResult> ReadResults(const std::filesystem::path& folder);

// Rank 0 leaves there the results of all ranks, or each rank that failed its own.
Status LeaveResults(const std::filesystem::path& folder, int rank,
                    const std::vector<RankResult>& results);

}  // namespace et
