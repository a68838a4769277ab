#include "et/rules/rank_analysis.h"

#include <fmt/format.h>

#include <algorithm>
#include <utility>

#include "et/rules/operator_rules.h"
#include "et/rules/tensor_rules.h"

namespace et {
namespace {

void CheckKernelSources(const Trace& trace, const PlanOptions& options, Findings& findings) {
  for (const Node& node : trace.nodes) {
    // Only the base name counts, so that a trace cannot point outside its folder.
    const std::string_view recorded = node.Attr("kernel_file").text();
    if (recorded.empty()) continue;
    const std::filesystem::path name = std::filesystem::path(recorded).filename();
    std::error_code ignored;
    if (options.resources && std::filesystem::is_regular_file(*options.resources / name, ignored)) {
      continue;
    }
    findings.Add(Rule::kMissingResource, node.id,
                 fmt::format("the source of {}, {}, is not in a resources folder beside the trace",
                             node.name, name.string()));
  }
}

}  // namespace

Result<RankAnalysis> AnalyzeRank(Trace trace, const PlanOptions& options,
                                 OperatorCatalog& catalog) {
  RankSummary summary{
      .schema = trace.schema, .is_whole = trace.is_whole, .findings = trace.findings};
  CheckOperators(trace, summary.findings);
  CheckTensors(trace, summary.findings);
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
  Result<RankAnalysis> analysis =
      AnalyzeRank(ReadTrace(paths.trace, on_progress), options, catalog);
  const std::string file = paths.trace.filename().string();
  if (!analysis.ok()) return Error{analysis.error().fault, file + ": " + analysis.error().message};
  analysis->summary.file = file;
  return analysis;
}

}  // namespace et
