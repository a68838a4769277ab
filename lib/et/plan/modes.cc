#include <utility>

#include "et/base/numbers.h"
#include "et/plan/passes.h"

namespace et {
namespace {

bool IsComm(const Step& step) {
  return step.kind == Step::Kind::kCollective || step.kind == Step::Kind::kWait;
}

void Deselect(bool drops_comm, Plan& plan) {
  const CallTree& tree = plan.program->tree;
  for (const NodeIndex node : tree.top_down()) {
    const Role role = plan.roles[node];
    const NodeIndex parent = tree.parent(node);
    const bool is_dropped = role == Role::kNone
                                ? plan.classes[node] == NodeClass::kCovered && parent != kNoNode &&
                                      plan.classes[parent] == NodeClass::kNotSelected
                                : (role == Role::kCall || role == Role::kWait) == drops_comm;
    if (!is_dropped) continue;
    plan.classes[node] = NodeClass::kNotSelected;
    plan.roles[node] = Role::kNone;
  }
}

}  // namespace

void FilterByMode(Plan& plan) {
  if (plan.options.mode == Mode::kFull) return;
  const bool drops_comm = plan.options.mode == Mode::kCompute;
  std::erase_if(plan.steps, [&](const Step& step) { return IsComm(step) == drops_comm; });
  Deselect(drops_comm, plan);
  if (!drops_comm) GiveCallsFreshBuffers(plan);
}

void GiveCallsFreshBuffers(Plan& plan) {
  const std::vector<PlannedValue> recorded = std::exchange(plan.values, {});
  plan.storages.clear();
  const auto buffers = [&](const Collective& call, const ValueList& originals,
                           const std::vector<std::int64_t>& sizes) {
    ValueList values;
    for (const std::int64_t numel : sizes) {
      const bool has_own_dtype = !call.mixed_dtypes.empty() && values.size() < originals.size();
      const RecordedTensor* const original =
          recorded[originals[has_own_dtype ? values.size() : 0]].tensor;
      values.push_back(static_cast<ValueIndex>(plan.values.size()));
      plan.values.push_back(
          {.tensor = original, .storage = values.back(), .is_flat = !original->is_sparse()});
      plan.storages.push_back({.first_tensor = original,
                               .bytes = SaturatingMultiply(numel, original->layout->item_size),
                               .is_input = true});
    }
    return values;
  };
  std::vector<const Step*> launches(plan.comms.collectives.size());
  for (Step& step : plan.steps) {
    step.reclaims.clear();
    if (step.kind == Step::Kind::kWait) {
      step.inputs = launches[step.call]->inputs;
      step.outputs = launches[step.call]->outputs;
      continue;
    }
    launches[step.call] = &step;
    if (step.inputs.empty() && step.outputs.empty()) continue;
    const Collective& call = plan.comms.collectives[step.call];
    const ValueList originals = step.inputs.empty() ? step.outputs : step.inputs;
    step.inputs = buffers(call, originals, call.in_numel);
    step.outputs = IsInPlace(call.kind) ? step.inputs : buffers(call, originals, call.out_numel);
    step.accesses.resize(step.inputs.size(),
                         step.accesses.empty() ? Access::kRead : step.accesses[0]);
  }
}

}  // namespace et
