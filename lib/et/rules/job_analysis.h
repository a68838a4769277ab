#pragma once

#include "et/job/job.h"
#include "et/trace/reader.h"

namespace et {

struct RankAnalysis {
  Plan plan;
  RankDigest digest;
};

// Both callbacks run on several threads at once. `index` is an index into JobPaths::ranks.
using PlanCallback = std::function<void(std::size_t index, const Plan& plan)>;
using RankReader = std::function<Result<RankAnalysis>(std::size_t index, const ProgressCallback&)>;

// Loads a job, reading its ranks on all cores, and applies the static rules. `on_plan` sees each
// rank's plan before the plan is freed.
Result<Job> AnalyzeJob(const std::filesystem::path& path, const JobOptions& options,
                       const ProgressCallback& on_progress = {}, const PlanCallback& on_plan = {});

// Like AnalyzeJob, for files of another format, which `read` parses.
Result<Job> AnalyzeRanks(JobPaths paths, const JobOptions& options,
                         const ProgressCallback& on_progress, const RankReader& read);

// The two halves of AnalyzeJob: AnalyzeRank checks one rank, and CombineRanks checks across ranks.
Result<RankAnalysis> AnalyzeRank(const RankPaths& paths, const JobOptions& options,
                                 OperatorCatalog& catalog,
                                 const ProgressCallback& on_progress = {});
Result<RankAnalysis> AnalyzeRank(const std::shared_ptr<const Program>& program,
                                 const JobOptions& options, OperatorCatalog& catalog);
Result<Job> CombineRanks(JobPaths paths, std::vector<RankDigest> ranks, const JobOptions& options);

}  // namespace et
