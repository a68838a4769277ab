#ifndef ET_RULES_JOB_ANALYSIS_H_
#define ET_RULES_JOB_ANALYSIS_H_

#include <optional>
#include <vector>

#include "et/base/result.h"
#include "et/match/job_match.h"
#include "et/paths/job_paths.h"
#include "et/plan/options.h"
#include "et/rules/rank_summary.h"
#include "et/trace/reader.h"

namespace et {

struct Plan;
struct RankAnalysis;

struct JobOptions {
  PlanOptions plan;
  GivenGroups groups;
  std::optional<int> rank;  // Of a single file; or the one rank of a folder to look at alone.
  bool salvages = false;    // Go on with the whole nodes of a file that is cut off or is not JSON.
  Limits limits;
  bool has_some_ranks = false;  // Take each rank without a trace to do as its like does.
  bool reads_kineto = false;    // Look for hidden work in the Kineto traces that lie beside.
};

// A job as far as it can be known without running it.
struct JobAnalysis {
  JobPaths paths;
  int world_size = 1;
  std::vector<RankSummary> ranks;  // Parallel to paths.ranks.
  bool is_partial = false;         // One rank of a larger job.
  std::optional<JobMatch> match;   // Empty if faults in the files leave nothing to match.
  Findings findings;               // All of them.

  std::vector<RankComms> Comms() const;
  bool has_stand_ins() const;  // Ranks that are only taken to do as another does.
  bool is_runnable() const {
    return match && match->is_runnable && !findings.Has(Severity::kError);
  }
};

// Sees the plan of JobAnalysis::ranks[index] before it is let go. Called from several threads.
using PlanCallback = std::function<void(std::size_t index, const Plan& plan)>;

// Reads each rank's trace, on all cores, and applies every static rule.
Result<JobAnalysis> AnalyzeJob(const std::filesystem::path& path, const JobOptions& options,
                               const ProgressCallback& on_progress = {},
                               const PlanCallback& on_plan = {});

// Reads JobPaths::ranks[index], where that is no execution trace. Called from several threads.
using RankReader = std::function<Result<RankAnalysis>(std::size_t index)>;

// The same for traces that ChooseTraces gave.
Result<JobAnalysis> AnalyzeTraces(JobPaths paths, const JobOptions& options,
                                  const ProgressCallback& on_progress, const PlanCallback& on_plan,
                                  const RankReader* read = nullptr);

// The rules across ranks, for summaries gathered in some other way.
Result<JobAnalysis> CombineRanks(JobPaths paths, std::vector<RankSummary> ranks,
                                 const JobOptions& options);

// The traces to read: all those at `path`, or only the one that `options.rank` picks.
Result<JobPaths> ChooseTraces(const std::filesystem::path& path, const JobOptions& options);
Result<JobPaths> ChooseAmong(JobPaths paths, const JobOptions& options);

}  // namespace et

#endif  // ET_RULES_JOB_ANALYSIS_H_
