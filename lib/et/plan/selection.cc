#include "et/plan/selection.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "et/base/text.h"

namespace et {
namespace {

// Tells where a node's lifetime ends among the nodes of all threads. On a GPU the backward pass
// runs on a thread of its own, so a range's descendants are not all of it.
class NodeExtents {
 public:
  NodeExtents(const Trace& trace, const CallTree& tree)
      : trace_(trace), last_inside_(trace.nodes.size()) {
    for (const NodeIndex node : tree.top_down() | std::views::reverse) {
      last_inside_[node] = std::max(last_inside_[node], node);
      if (const NodeIndex parent = tree.parent(node); parent != kNoNode) {
        last_inside_[parent] = std::max(last_inside_[parent], last_inside_[node]);
      }
    }
    if (!tree.knows_exit_order()) return;
    latest_begun_.resize(trace.nodes.size());
    for (NodeIndex node = 0; node < std::ssize(trace.nodes); ++node) {
      latest_begun_[trace.nodes[node].file_position] = node;
    }
    for (std::size_t i = 1; i < latest_begun_.size(); ++i) {
      latest_begun_[i] = std::max(latest_begun_[i], latest_begun_[i - 1]);
    }
  }

  NodeIndex End(NodeIndex node) const {
    if (latest_begun_.empty()) return last_inside_[node] + 1;
    return std::max(last_inside_[node], latest_begun_[trace_.nodes[node].file_position]) + 1;
  }

 private:
  const Trace& trace_;
  std::vector<NodeIndex> last_inside_;
  std::vector<NodeIndex> latest_begun_;  // By the time each position of the file was written.
};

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

std::vector<ProfilerStep> FindSteps(const Trace& trace, const CallTree& tree) {
  constexpr std::string_view kPrefix = "ProfilerStep#";
  std::vector<ProfilerStep> steps;
  for (NodeIndex node = 0; node < std::ssize(trace.nodes); ++node) {
    const std::string_view name = trace.nodes[node].name;
    if (!name.starts_with(kPrefix)) continue;
    const auto number = ParseInteger<std::int64_t>(name.substr(kPrefix.size()));
    if (!number) continue;
    if (!steps.empty()) steps.back().end = node;
    steps.push_back({.number = *number, .begin = node});
  }
  if (!steps.empty()) steps.back().end = NodeExtents(trace, tree).End(steps.back().begin);
  for (ProfilerStep& step : steps) {
    step.operators = std::count_if(
        trace.nodes.begin() + step.begin, trace.nodes.begin() + step.end, [](const Node& node) {
          return node.schema != nullptr || node.name == "record_param_comms";
        });
  }
  return steps;
}

Result<Selection> Select(const Trace& trace, const CallTree& tree, const PlanOptions& options) {
  if (options.step.kind == StepChoice::Kind::kAll && options.subgraph.empty()) {
    return Selection{.contains = std::vector<bool>(trace.nodes.size(), true)};
  }
  const auto chosen = ChooseStep(FindSteps(trace, tree), options.step);
  if (!chosen.ok()) return chosen.error();
  const std::optional<ProfilerStep>& step = *chosen;
  const auto [number, begin, end, operators] =
      step.value_or(ProfilerStep{.end = static_cast<NodeIndex>(trace.nodes.size())});

  Selection selection{.contains = std::vector<bool>(trace.nodes.size())};
  if (step) selection.step = number;
  const NodeExtents lifetimes(trace, tree);
  NodeIndex selected_until = options.subgraph.empty() ? end : 0;
  for (NodeIndex node = begin; node < end; ++node) {
    if (node >= selected_until && Contains(trace.nodes[node].name, options.subgraph)) {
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
