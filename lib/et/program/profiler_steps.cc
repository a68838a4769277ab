#include "et/program/profiler_steps.h"

#include <cstdint>
#include <string_view>
#include <vector>

#include "et/base/text.h"
#include "et/ops/labels.h"
#include "et/program/node_extents.h"

namespace et {

std::vector<ProfilerStep> FindSteps(const Trace& trace, const CallTree& tree) {
  std::vector<ProfilerStep> steps;
  for (NodeIndex node = 0; node < std::ssize(trace.nodes); ++node) {
    const std::string_view name = trace.nodes[node].name;
    if (!name.starts_with(kProfilerStepLabel)) continue;
    const auto number = ParseInteger<std::int64_t>(name.substr(kProfilerStepLabel.size()));
    if (!number) continue;
    if (!steps.empty()) steps.back().end = node;
    steps.push_back({.number = *number, .begin = node});
  }
  if (!steps.empty()) steps.back().end = NodeExtents(trace, tree).End(steps.back().begin);
  for (ProfilerStep& step : steps) {
    step.operators = std::count_if(
        trace.nodes.begin() + step.begin, trace.nodes.begin() + step.end,
        [](const Node& node) { return node.schema != nullptr || IsParamComms(node); });
  }
  return steps;
}

}  // namespace et
