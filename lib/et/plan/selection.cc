#include "et/plan/selection.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "et/base/text.h"
#include "et/program/node_extents.h"

namespace et {
namespace {

Result<std::optional<ProfilerStep>> ChooseStep(const std::vector<ProfilerStep>& steps,
                                               StepChoice choice) {
  if (choice.kind == StepChoice::Kind::kNumbered) {
    const auto found = std::ranges::find(steps, choice.number, &ProfilerStep::number);
    if (found != steps.end()) return std::optional(*found);
    std::vector<std::int64_t> numbers(steps.size());
    std::ranges::transform(steps, numbers.begin(), &ProfilerStep::number);
    return UsageError(fmt::format("the trace has no step {}; {}", choice.number,
                                  steps.empty() ? "it has no ProfilerStep labels, so use --step all"
                                                : "its steps are " + FormatList(numbers)));
  }
  // A step that began before the recording has no node. One that the recording's end cut short
  // has a node, but comes last and is usually empty.
  const auto first = std::ranges::find_if(steps, &ProfilerStep::operators);
  if (choice.kind == StepChoice::Kind::kAll || first == steps.end()) {
    return std::optional<ProfilerStep>();
  }
  return std::optional(*first);
}

}  // namespace

Result<Selection> Select(const Program& program, const PlanOptions& options) {
  const NodeSpan nodes = program.nodes;
  if (options.step.kind == StepChoice::Kind::kAll && options.subgraph.empty()) {
    return Selection{.contains = std::vector<bool>(nodes.size(), true)};
  }
  const auto chosen = ChooseStep(program.profiler_steps, options.step);
  if (!chosen.ok()) return chosen.error();
  const std::optional<ProfilerStep>& step = *chosen;
  const auto [number, begin, end, operators] =
      step.value_or(ProfilerStep{.end = static_cast<NodeIndex>(nodes.size())});

  Selection selection{.contains = std::vector<bool>(nodes.size())};
  if (step) selection.step = number;
  const NodeExtents lifetimes(nodes, program.tree);
  NodeIndex selected_until = options.subgraph.empty() ? end : 0;
  for (NodeIndex node = begin; node < end; ++node) {
    if (node >= selected_until && Contains(nodes[node].name, options.subgraph)) {
      selected_until = lifetimes.End(node);
    }
    selection.contains[node] = node < selected_until;
  }
  if (!options.subgraph.empty() && selected_until == 0) {
    return UsageError(fmt::format("no node's name contains \"{}\"{}", options.subgraph,
                                  step ? fmt::format(" in step {}", number) : ""));
  }
  return selection;
}

}  // namespace et
