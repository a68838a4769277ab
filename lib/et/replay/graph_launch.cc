#include "et/replay/graph_launch.h"

#include <algorithm>
#include <iterator>
#include <unordered_set>

#include "et/ops/labels.h"

namespace et {

std::vector<GraphLaunch> GraphLaunch::FindAll(const Plan& plan) {
  const CallTree& tree = plan.program->tree;
  std::vector<NodeIndex> labels;  // For each node, the launch that ran it.
  for (NodeIndex index = 0; index < std::ssize(plan.nodes()); ++index) {
    if (!IsCudaGraphLaunch(plan.nodes()[index])) continue;
    labels.resize(plan.nodes().size(), kNoNode);
    // With mode="reduce-overhead", the launch is inside the call of a compiled graph.
    const std::vector<NodeIndex> around = plan.program->LabelsAround(index);
    const auto compiled = std::ranges::find_if(
        around, [&](NodeIndex outer) { return IsGraphCall(plan.nodes()[outer]); });
    const NodeIndex label = compiled != around.end() ? *compiled : index;
    for (const NodeIndex inner : tree.descendants(label)) labels[inner] = label;
  }
  std::vector<GraphLaunch> launches;
  for (std::size_t step = 0; step < plan.steps.size() && !labels.empty(); ++step) {
    const NodeIndex label = labels[plan.steps[step].node];
    if (label == kNoNode) continue;
    if (launches.empty() || launches.back().label != label) {
      launches.emplace_back().label = label;
      launches.back().begin = step;
    }
    launches.back().end = step + 1;
  }
  return launches;
}

// The steps must be operators on one stream that need nothing from the host. What they update in
// place must be their own, or be reset between passes.
bool GraphLaunch::CanCapture(const Frame& frame, const Frame::State& before,
                             std::span<const std::optional<OperatorStep>> operators) const {
  const Plan& plan = frame.plan();
  std::unordered_set<StorageIndex> made;
  for (std::size_t index = begin; index < end; ++index) {
    const Step& step = plan.steps[index];
    const std::optional<OperatorStep>& op = operators[index];
    if (!op || !op->runs() || step.fills_output) return false;
    if (!plan.streams.steps.empty()) {
      const StreamStep& own = plan.streams.steps[index];
      if (own.stream != plan.streams.steps[begin].stream || (index > begin && !own.waits.empty())) {
        return false;
      }
    }
    const auto is_fixed = [&](ValueIndex value) {
      return made.contains(plan.StorageOf(value)) ||
             frame.IsKept(plan.storages[plan.StorageOf(value)]);
    };
    for (const ValueIndex value : step.supplies) {
      if (!is_fixed(value) && !before.storages[plan.StorageOf(value)]) return false;
    }
    for (std::size_t i = 0; i < step.inputs.size(); ++i) {
      if (step.inputs[i] != kNone && step.accesses[i] == Access::kUpdate &&
          !is_fixed(step.inputs[i])) {
        return false;
      }
    }
    for (const ValueIndex value : step.outputs) {
      if (value != kNone) made.insert(plan.StorageOf(value));
    }
  }
  return true;
}

void GraphLaunch::Capture(Frame& frame, const Frame::State& before,
                          std::span<std::optional<OperatorStep>> operators, Device& device) {
  if (!CanCapture(frame, before, operators)) return;
  const Plan& plan = frame.plan();
  Frame::State after = frame.state();
  frame.Restore(before);
  launch_ = device.Capture([&] {
    std::unordered_set<StorageIndex> made;
    for (std::size_t index = begin; index < end; ++index) {
      const Step& step = plan.steps[index];
      for (const ValueIndex value : step.supplies) frame.Supply(value);
      for (const ValueIndex value : step.inputs) {
        if (value != kNone && !made.contains(plan.StorageOf(value))) {
          inputs_.push_back(frame[value]);
        }
      }
      OperatorStep& op = operators[index].value();  // NOLINT(bugprone-unchecked-optional-access)
      std::ranges::copy(op.substitutes(), std::back_inserter(inputs_));
      op.RunOrThrow(frame);
      for (const ValueIndex value : step.outputs) {
        if (value != kNone) made.insert(plan.StorageOf(value));
      }
      frame.Release(step);
    }
  });
  const Frame::State captured = frame.state();
  for (ValueIndex value = 0; launch_ && value < std::ssize(captured.values); ++value) {
    if (captured.values[value].defined() && !before.values[value].defined()) {
      results_.emplace_back(value, captured.values[value]);
    }
  }
  for (StorageIndex index = 0; launch_ && index < std::ssize(captured.storages); ++index) {
    if (captured.storages[index] && !before.storages[index]) {
      result_storages_.emplace_back(index, captured.storages[index]);
    }
  }
  if (!launch_) inputs_.clear();
  frame.Restore(std::move(after));
}

void GraphLaunch::Launch(Frame& frame) const {
  launch_();
  for (std::size_t index = begin; index < end; ++index) frame.Release(frame.plan().steps[index]);
  for (const auto& [index, storage] : result_storages_) frame.SetStorage(index, storage);
  for (const auto& [value, tensor] : results_) frame.Set(value, tensor);
}

}  // namespace et
