#ifndef ET_RULES_RANK_ANALYSIS_H_
#define ET_RULES_RANK_ANALYSIS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "et/base/result.h"
#include "et/paths/job_paths.h"
#include "et/plan/plan.h"
#include "et/trace/reader.h"

namespace et {

// What is kept of one rank once its trace is let go, and what ranks send each other.
struct RankSummary {
  std::string file;  // Its name, without the folder.
  std::string schema;
  bool is_whole = true;
  Findings findings;  // They have no rank yet.
  RankComms comms;
  Account account;
  Cost cost;
  std::vector<ProfilerStep> profiler_steps;
  std::optional<std::int64_t> profiler_step;
};

struct RankAnalysis {
  Plan plan;
  RankSummary summary;
};

// Plans a trace and applies every rule that concerns one rank.
Result<RankAnalysis> AnalyzeRank(Trace trace, const PlanOptions& options, OperatorCatalog& catalog,
                                 const Limits& limits = {});
Result<RankAnalysis> AnalyzeRank(const RankPaths& paths, PlanOptions options,
                                 OperatorCatalog& catalog,
                                 const ProgressCallback& on_progress = {});

}  // namespace et

#endif  // ET_RULES_RANK_ANALYSIS_H_
