#include "et/report/text_report.h"

#include <fmt/format.h>

#include <algorithm>

#include "et/base/text.h"

namespace et {
namespace {

class PlanPrinter {
 public:
  explicit PlanPrinter(const Plan& plan) : plan_(plan), is_declared_(plan.values.size()) {}

  std::string Line(StepIndex index) {
    const Step& step = plan_.steps[index];
    const Node& node = plan_.NodeOf(step);
    std::string line = fmt::format("{:>6} ", node.id);
    if (step.kind == Step::Kind::kWait) {
      line += fmt::format("wait for node {} ({})", plan_.comms.collectives[step.call].node,
                          ToString(step.wait_source));
    } else {
      const bool is_collective = step.kind == Step::Kind::kCollective;
      line += fmt::format(
          "{}({})", is_collective ? ToString(plan_.comms.collectives[step.call].kind) : node.name,
          Names(step.inputs));
      if (!step.outputs.empty()) line += " -> " + Names(step.outputs);
      if (plan_.classes[step.node] != NodeClass::kRun) {
        line += fmt::format(" [{}]", ToString(plan_.classes[step.node]));
      }
      if (step.fills_output) line += " [filled]";
    }
    if (!plan_.streams.steps.empty()) line += OnStream(plan_.streams.steps[index]);
    return Printable(step.releases.empty() ? line : line + "; frees " + Names(step.releases)) +
           "\n";
  }

 private:
  std::string OnStream(const StreamStep& step) const {
    std::string text = step.stream == 0 ? "" : fmt::format("; on stream {}", step.stream);
    for (const StepIndex awaited : step.waits) {
      text += fmt::format("; after node {}", plan_.NodeOf(plan_.steps[awaited]).id);
    }
    return text;
  }

  std::string Name(ValueIndex index) {
    if (index == kNone) return "undefined";
    if (is_declared_[index]) return fmt::format("%{}", index);
    is_declared_[index] = true;
    const PlannedValue& value = plan_.values[index];
    if (value.is_wrapped_number) return fmt::format("%{}=number", index);
    const std::string type =
        value.is_flat ? FormatBytes(plan_.storages[value.storage].bytes) : ToText(*value.tensor);
    return fmt::format("%{}={}@{}{}", index, type,
                       plan_.storages[value.storage].is_input ? "input" : "", value.storage);
  }

  std::string Names(const ValueList& values) {
    std::string names;
    for (const ValueIndex value : values) names += (names.empty() ? "" : ", ") + Name(value);
    return names;
  }

  const Plan& plan_;
  std::vector<bool> is_declared_;
};

std::string StreamsLine(const Plan& plan) {
  const Source source = plan.program->streams.source;
  if (plan.streams.count == 1) {
    return source == Source::kAssumed ? "1 stream, assumed\n" : "1 stream\n";
  }
  return fmt::format("{} streams, with {} waits\n", plan.streams.count, ToString(source));
}

}  // namespace

std::string NodesText(const Program& program) {
  const CallTree& tree = program.tree;
  std::vector<int> depths(program.nodes.size());
  std::string text = "schema " + Printable(program.schema) + "\n";
  for (const NodeIndex index : tree.top_down()) {
    const Node& node = program.nodes[index];
    if (tree.parent(index) != kNoNode) depths[index] = depths[tree.parent(index)] + 1;
    constexpr int kDeepestIndent = 40;
    text += fmt::format("{:>6} {:{}}{}", node.id, "", std::min(depths[index], kDeepestIndent),
                        Printable(node.name));
    if (!node.inputs.empty()) text += "(" + ToText(node.inputs) + ")";
    text += node.outputs.empty() ? "\n" : " -> " + ToText(node.outputs) + "\n";
  }
  return text;
}

std::string PlanText(const Plan& plan) {
  std::string text = AccountText(CountClasses(plan)) + "\n";
  PlanPrinter printer(plan);
  if (plan.options.uses_streams) text += StreamsLine(plan);
  for (StepIndex step = 0; step < std::ssize(plan.steps); ++step) text += printer.Line(step);
  for (const auto& [index, reason] : plan.reasons) {
    const Node& node = plan.nodes()[index];
    text +=
        Printable(fmt::format("node {} ({}) is stood in: {}", node.id, node.name, reason)) + "\n";
  }
  return text;
}

}  // namespace et
