#include "et/rules/rank_analysis.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <utility>

#include "et/base/byte_source.h"
#include "et/base/files.h"
#include "et/ops/labels.h"
#include "et/rules/note_rules.h"
#include "et/rules/operator_rules.h"
#include "et/rules/tensor_rules.h"
#include "et/rules/work_rules.h"

namespace et {
namespace {

void CheckKernelSources(const RankProgram& program, Findings& findings) {
  std::map<std::string_view, bool> is_present;
  for (const Node& node : program.trace.nodes) {
    const std::string_view recorded = node.Attr("kernel_file").text();
    if (recorded.empty()) continue;
    const auto [entry, is_new] = is_present.try_emplace(recorded);
    if (is_new) {
      entry->second = program.resources && FindFileInside(*program.resources, recorded);
    }
    if (entry->second) continue;
    findings.Add(Rule::kMissingResource, node.id,
                 fmt::format("the source of {}, {}, is not in a resources folder beside the trace",
                             node.name, std::filesystem::path(recorded).filename().string()));
  }
}

// A Kineto trace that cannot be read is named where its times are compared.
DeviceActivity ActivityOf(const RankPaths& paths, const Trace& trace) {
  if (!paths.kineto) return {};
  const auto source = OpenFile(*paths.kineto);
  if (!source.ok()) return {};
  Result<DeviceActivity> activity = ReadDeviceActivity(**source, trace, paths.limits);
  return activity.ok() ? *std::move(activity) : DeviceActivity();
}

}  // namespace

Result<RankAnalysis> AnalyzeRank(const std::shared_ptr<const RankProgram>& program,
                                 const PlanOptions& options, OperatorCatalog& catalog,
                                 const Limits& limits) {
  const Trace& trace = program->trace;
  RankSummary summary{
      .schema = trace.schema, .is_whole = trace.is_whole, .findings = trace.findings};
  CheckOperators(trace, summary.findings);
  CheckTensors(trace, limits.tensor_bytes, summary.findings);
  CheckKernelSources(*program, summary.findings);

  // A damaged file may lack the step asked for, but the damage is the thing to report.
  PlanOptions usable = options;
  if (trace.nodes.empty()) usable = {.mode = options.mode};
  Result<Plan> plan = BuildPlan(program, usable, catalog);
  if (!plan.ok()) return plan.error();
  summary.findings.Merge(program->comms.findings);
  CheckDataflow(*plan, summary.findings);
  // What a damaged file lacks is not hidden.
  if (trace.is_whole && !summary.findings.Has(Severity::kError)) {
    CheckWork(*plan, summary.findings);
    summary.findings.Merge(FindUnaccountedTime(*plan, Rule::kHiddenWork));
    CheckBuffersInFlight(*plan, summary.findings);
  }
  program->Locate(summary.findings);
  summary.assumptions = AssumptionsOf(*plan);
  if (const Notes* const notes = program->notes.get()) {
    summary.is_dry_run = notes->is_dry_run;
    summary.is_of_some_ranks = notes->is_of_some_ranks;
    // Notes that end before their trace does were cut, and not killed.
    if (notes->is_closed || !trace.is_whole) {
      summary.history = MakeCallHistory(*notes, trace, program->comms);
    }
    if (notes->has_whole_step && !notes->keeps_latest) summary.job_peak_bytes = notes->peak_bytes;
  }
  summary.has_added_code = std::ranges::any_of(trace.nodes, &Node::is_added);
  summary.origin = trace.origin;
  summary.comms = plan->comms.Pack();
  summary.account = CountClasses(*plan);
  summary.cost = plan->cost;
  summary.profiler_steps = program->profiler_steps;
  summary.profiler_step = plan->profiler_step;
  const auto is_work = [](const Node& node) {
    return node.schema != nullptr || IsParamComms(node) || IsTritonKernel(node);
  };
  if (summary.is_whole && std::ranges::none_of(trace.nodes, is_work)) {
    summary.findings.Add(Rule::kNoOperator, std::nullopt, "the trace holds no operator");
  }
  return RankAnalysis{*std::move(plan), std::move(summary)};
}

Result<RankAnalysis> AnalyzeRank(const RankPaths& paths, const PlanOptions& options,
                                 OperatorCatalog& catalog, const ProgressCallback& on_progress) {
  return AnalyzeRank(paths, ReadRankTrace(paths, on_progress), options, catalog);
}

Trace ReadRankTrace(const RankPaths& paths, const ProgressCallback& on_progress) {
  if (paths.notes == paths.trace) return {.is_whole = false};
  return ReadTrace(paths.trace, on_progress, paths.limits, paths.salvages);
}

Result<RankAnalysis> AnalyzeRank(const RankPaths& paths, Trace trace, const PlanOptions& options,
                                 OperatorCatalog& catalog) {
  RankNotes notes = ReadRankNotes(paths, trace);
  DeviceActivity activity = options.uses_streams ? ActivityOf(paths, trace) : DeviceActivity();
  CodeOptions code{.trusts_code = options.trusts_code, .limits = paths.limits};
  // Only a first program shows which functions hide work.
  if (!options.modules.empty() && notes.get() != nullptr && !notes.get()->code.empty()) {
    code.functions = FindFunctionsToCall(
        RankProgram(trace, paths.resources, {}, RankNotes(*notes.get()), {.limits = paths.limits}),
        options.modules);
  }
  const auto program = std::make_shared<const RankProgram>(
      std::move(trace), paths.resources, std::move(activity), std::move(notes), code);
  Result<RankAnalysis> analysis = AnalyzeRank(program, options, catalog, paths.limits);
  const std::string file = FileNameOf(paths);
  if (!analysis.ok()) {
    return Error{analysis.error().fault, file + ": " + analysis.error().message};
  }
  analysis->summary.file = file;
  return analysis;
}

}  // namespace et
