#include "et/rules/rank_analysis.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "et/base/files.h"
#include "et/rules/operator_rules.h"
#include "et/rules/tensor_rules.h"

namespace et {
namespace {

void CheckKernelSources(const Trace& trace, const PlanOptions& options, Findings& findings) {
  std::map<std::string_view, bool> is_present;
  for (const Node& node : trace.nodes) {
    const std::string_view recorded = node.Attr("kernel_file").text();
    if (recorded.empty()) continue;
    const auto [entry, is_new] = is_present.try_emplace(recorded);
    if (is_new) {
      entry->second = options.resources && FindFileInside(*options.resources, recorded);
    }
    if (entry->second) continue;
    findings.Add(Rule::kMissingResource, node.id,
                 fmt::format("the source of {}, {}, is not in a resources folder beside the trace",
                             node.name, std::filesystem::path(recorded).filename().string()));
  }
}

}  // namespace

Result<RankAnalysis> AnalyzeRank(Trace trace, const PlanOptions& options, OperatorCatalog& catalog,
                                 const Limits& limits) {
  RankSummary summary{
      .schema = trace.schema, .is_whole = trace.is_whole, .findings = trace.findings};
  CheckOperators(trace, summary.findings);
  CheckTensors(trace, limits.tensor_bytes, summary.findings);
  CheckKernelSources(trace, options, summary.findings);

  // A damaged file may lack the step asked for, but the damage is the thing to report.
  PlanOptions usable = options;
  if (trace.nodes.empty()) usable = {.mode = options.mode};
  Result<Plan> plan = BuildPlan(std::make_shared<const Trace>(std::move(trace)), usable, catalog);
  if (!plan.ok()) return plan.error();
  summary.findings.Merge(plan->findings);
  summary.comms = plan->comms;
  summary.account = CountClasses(*plan);
  summary.cost = plan->cost;
  summary.profiler_steps = plan->profiler_steps;
  summary.profiler_step = plan->profiler_step;
  const auto is_work = [](const Node& node) {
    return node.schema != nullptr || node.name == "record_param_comms" ||
           node.name.starts_with("triton_");
  };
  if (summary.is_whole && std::ranges::none_of(plan->trace->nodes, is_work)) {
    summary.findings.Add(Rule::kNoOperator, std::nullopt, "the trace holds no operator");
  }
  return RankAnalysis{*std::move(plan), std::move(summary)};
}

Result<RankAnalysis> AnalyzeRank(const RankPaths& paths, PlanOptions options,
                                 OperatorCatalog& catalog, const ProgressCallback& on_progress) {
  options.resources = paths.resources;
  Result<RankAnalysis> analysis = AnalyzeRank(ReadTrace(paths.trace, on_progress, paths.limits),
                                              options, catalog, paths.limits);
  const std::string file = paths.trace.filename().string();
  if (!analysis.ok()) {
    return Error{analysis.error().fault, file + ": " + analysis.error().message};
  }
  analysis->summary.file = file;
  return analysis;
}

}  // namespace et
