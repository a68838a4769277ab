#include <fmt/format.h>

#include <algorithm>

#include "et/base/text.h"
#include "et/plan/passes.h"
#include "et/program/node_extents.h"

namespace et {
namespace {

// Null selects the whole trace.
Result<const ProfilerStep*> ChooseStep(const std::vector<ProfilerStep>& steps, StepChoice choice) {
  if (choice.kind == StepChoice::Kind::kNumbered) {
    const auto found = std::ranges::find(steps, choice.number, &ProfilerStep::number);
    if (found != steps.end()) return &*found;
    std::vector<std::int64_t> numbers(steps.size());
    std::ranges::transform(steps, numbers.begin(), &ProfilerStep::number);
    return UsageError(fmt::format("the trace has no step {}; {}", choice.number,
                                  steps.empty() ? "it has no ProfilerStep labels, so use --step all"
                                                : "its steps are " + FormatList(numbers)));
  }
  // A step that began before the recording has no node. One that the recording's end cut short
  // has a node, but comes last and is usually empty.
  const auto first = std::ranges::find_if(steps, &ProfilerStep::operators);
  return choice.kind == StepChoice::Kind::kAll || first == steps.end() ? nullptr : &*first;
}

}  // namespace

Result<std::vector<bool>> SelectNodes(Plan& plan) {
  const PlanOptions& options = plan.options;
  const NodeSpan nodes = plan.nodes();
  if (options.step.kind == StepChoice::Kind::kAll && options.subgraph.empty()) {
    return std::vector<bool>(nodes.size(), true);
  }
  const auto step = ChooseStep(plan.program->profiler_steps, options.step);
  if (!step.ok()) return step.error();
  const auto [number, begin, end, operators] =
      *step != nullptr ? **step : ProfilerStep{.end = static_cast<NodeIndex>(nodes.size())};
  if (*step != nullptr) plan.profiler_step = number;

  std::vector<bool> selected(nodes.size());
  const NodeExtents extents(nodes, plan.program->tree);
  NodeIndex selected_until = options.subgraph.empty() ? end : 0;
  for (NodeIndex node = begin; node < end; ++node) {
    if (node >= selected_until && Contains(nodes[node].name, options.subgraph)) {
      selected_until = extents.End(node);
    }
    selected[node] = node < selected_until;
  }
  if (!options.subgraph.empty() && selected_until == 0) {
    return UsageError(fmt::format("no node's name contains \"{}\"{}", options.subgraph,
                                  plan.profiler_step ? fmt::format(" in step {}", number) : ""));
  }
  return selected;
}

}  // namespace et
