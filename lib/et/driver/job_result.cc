#include "et/driver/job_result.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <string>
#include <utility>

#include "et/base/files.h"
#include "et/driver/wire.h"

namespace et {

Result<JobResult> CombineResults(std::vector<RankResult> results) {
  JobResult outcome{.ranks = std::move(results)};
  outcome.finished = std::ranges::all_of(outcome.ranks, &RankResult::finished);
  for (const RankResult& rank : outcome.ranks) {
    if (rank.error) return *rank.error;
    outcome.findings.Merge(rank.findings);
  }
  return outcome;
}

Result<JobResult> ReadResults(const Result<SupervisedRun>& run) {
  if (!run.ok()) return run.error();
  std::vector<RankResult> results;
  for (const std::string& bytes : run->results) {
    if (auto own = DecodeResults(bytes); own.ok()) {
      std::ranges::move(*own, std::back_inserter(results));
    }
  }
  if (run->crash) std::erase_if(results, std::not_fn(&RankResult::finished));
  // A rank that timed out waiting for others can name the missing rank, but only the stall finding
  // says what that rank was doing. So drop the time-out error and keep the finding.
  bool gave_up = false;
  for (RankResult& result : results) {
    if (!run->stall || !result.error || result.error->fault != Fault::kTrace) continue;
    result.error.reset();
    gave_up = true;
  }
  Result<JobResult> job = CombineResults(std::move(results));
  if (!job.ok()) return job;
  job->finished = job->finished && !run->has_failure && !run->stall && !run->memory_overrun;
  const bool stall_is_cause =
      !run->has_failure || gave_up || job->findings.Has(Rule::kCollectiveFailed);
  if (run->memory_overrun || run->crash) {
    job->findings.Add(run->memory_overrun ? *run->memory_overrun : *run->crash);
  } else if (run->stall && stall_is_cause) {
    job->findings.Add(*run->stall);
  }
  return job;
}

Result<JobResult> ReadResults(const std::filesystem::path& folder) {
  std::vector<RankResult> results;
  for (const std::filesystem::path& file : std::filesystem::directory_iterator(folder)) {
    // The other files are the request, and the temporary file of a rank that was killed.
    if (!file.filename().string().starts_with("rank-")) continue;
    const Result<std::string> bytes = ReadFile(file);
    Result<std::vector<RankResult>> own = bytes.ok() ? DecodeResults(*bytes) : bytes.error();
    if (!own.ok()) return own.error();
    std::ranges::move(*own, std::back_inserter(results));
  }
  std::ranges::stable_sort(results, {}, &RankResult::rank);
  // After a crash or a stall, the other ranks report only that they lost their peer.
  const auto broke = [](const RankResult& rank) {
    return rank.findings.Has(Rule::kCrash) || rank.findings.Has(Rule::kUpsetByValues) ||
           rank.findings.Has(Rule::kStall) ||
           (!rank.finished && !rank.error && rank.findings.Has(Rule::kModuleNotImported));
  };
  if (std::ranges::any_of(results, broke)) std::erase_if(results, std::not_fn(broke));
  for (const RankResult& rank : results) {
    if (rank.error && rank.error->fault == Fault::kMachine) return *rank.error;
  }
  return CombineResults(std::move(results));
}

Status LeaveResults(const std::filesystem::path& folder, int rank,
                    const std::vector<RankResult>& results) {
  return WriteAtomically(folder / fmt::format("rank-{}", rank), Encode(results));
}

}  // namespace et
