#ifndef ET_RULES_RANK_ANALYSIS_H_
#define ET_RULES_RANK_ANALYSIS_H_

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "et/base/result.h"
#include "et/paths/job_paths.h"
#include "et/plan/plan.h"
#include "et/rules/rank_summary.h"
#include "et/trace/reader.h"

namespace et {

struct RankAnalysis {
  Plan plan;
  RankSummary summary;
};

// Plans a trace and applies every rule that concerns one rank.
Result<RankAnalysis> AnalyzeRank(const std::shared_ptr<const RankProgram>& program,
                                 const PlanOptions& options, OperatorCatalog& catalog,
                                 const Limits& limits = {});
Result<RankAnalysis> AnalyzeRank(const RankPaths& paths, const PlanOptions& options,
                                 OperatorCatalog& catalog,
                                 const ProgressCallback& on_progress = {});

// The two halves of that.
Trace ReadRankTrace(const RankPaths& paths, const ProgressCallback& on_progress);
Result<RankAnalysis> AnalyzeRank(const RankPaths& paths, Trace trace, const PlanOptions& options,
                                 OperatorCatalog& catalog);

inline std::string FileNameOf(const RankPaths& paths) {
  return paths.name.empty() ? paths.trace.filename().string() : paths.name;
}

}  // namespace et

#endif  // ET_RULES_RANK_ANALYSIS_H_
