#include "et/plan/plan.h"

#include <algorithm>
#include <utility>

#include "et/base/text.h"
#include "et/plan/passes.h"

namespace et {
namespace {

// Gives `step` its own copies of its values and storages. Aliasing within the step is preserved.
void Isolate(Step& step, const std::vector<PlannedValue>& values,
             const std::vector<PlannedStorage>& storages, Plan& plan) {
  std::map<ValueIndex, ValueIndex> new_values;
  std::map<StorageIndex, StorageIndex> new_storages;
  const auto renumber = [&](ValueIndex& index, bool is_input) {
    if (index == kNone) return;
    PlannedValue value = values[index];
    const auto [storage, is_new_storage] =
        new_storages.try_emplace(value.storage, plan.storages.size());
    if (is_new_storage) {
      plan.storages.push_back({.first_tensor = value.tensor,
                               .is_input = is_input,
                               .need = storages[value.storage].need});
    }
    value.storage = storage->second;
    std::int64_t& bytes = plan.storages[value.storage].bytes;
    if (HasData(*value.tensor)) bytes = std::max(bytes, value.tensor->EndByte());
    const auto [entry, is_new_value] = new_values.try_emplace(index, plan.values.size());
    if (is_new_value) plan.values.push_back(value);
    index = entry->second;
  };
  for (ValueIndex& input : step.inputs) renumber(input, true);
  for (ValueIndex& output : step.outputs) renumber(output, false);
}

// An operator's name with the shapes, strides and dtypes of its tensors and its other arguments.
std::string SignatureOf(const Node& node) {
  std::string signature = node.schema->FullName() + "(" + ToText(node.inputs) + ")";
  ForEachTensor(node.inputs, [&](const RecordedTensor& input) {
    signature += FormatList(input.layout->StridesOrContiguous());
  });
  return signature + ToText(node.outputs);
}

}  // namespace

Plan ProbePlan(Plan plan, std::unordered_set<std::string>& seen) {
  std::erase_if(plan.steps, [&](const Step& step) {
    if (step.kind != Step::Kind::kOperator) return true;
    if (seen.insert(SignatureOf(plan.NodeOf(step))).second) return false;
    plan.classes[step.node] = NodeClass::kNotSelected;
    plan.roles[step.node] = Role::kNone;
    return true;
  });
  const std::vector<PlannedValue> values = std::exchange(plan.values, {});
  const std::vector<PlannedStorage> storages = std::exchange(plan.storages, {});
  for (Step& step : plan.steps) Isolate(step, values, storages, plan);
  plan.options.recycle_storages = true;
  plan.options.uses_streams = false;
  FinishPlan(plan);
  return plan;
}

Plan ShrunkPlan(Plan plan, const CallLog& comms, const std::vector<bool>& kept) {
  std::vector<int> new_numbers;
  int next = 0;
  for (const bool is_kept : kept) new_numbers.push_back(is_kept ? next++ : kNone);
  std::vector<Step> steps;
  for (Step& step : plan.steps) {
    const bool is_operator = step.call == kNone;
    if (!is_operator) step.call = new_numbers[step.call];
    if (is_operator || step.call != kNone) {
      steps.push_back(std::move(step));
    } else if (step.kind == Step::Kind::kCollective) {
      plan.classes[step.node] = NodeClass::kSkipped;
    }
  }
  plan.steps = std::move(steps);
  plan.comms = {comms.rank, comms.groups, comms.collectives.ToVector()};
  if (plan.options.mode == Mode::kComm) GiveCallsFreshBuffers(plan);
  FinishPlan(plan);
  return plan;
}

}  // namespace et
