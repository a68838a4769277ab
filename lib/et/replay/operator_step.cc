#include "et/replay/operator_step.h"

#include <ATen/record_function.h>
#include <c10/util/SmallVector.h>
#include <fmt/format.h>

#include <algorithm>

#include "et/backend/host_allocator.h"
#include "et/base/text.h"

namespace et {
namespace {

template <typename... Errors>
bool IsAnyOf(const std::exception& error) {
  return (... || (dynamic_cast<const Errors*>(&error) != nullptr));
}

}  // namespace

void OperatorStep::Reset(const Frame& frame) {
  for (Substitute& substitute : substitutes_) {
    substitute.tensor = GenerateFor(*substitute.need, frame);
  }
}

at::Tensor OperatorStep::GenerateFor(const InputNeed& need, const Frame& frame) const {
  const at::DisableRecordFunctionGuard not_part_of_the_trace;
  const PlannedValue& value = frame.plan().values[step_->inputs[need.input]];
  Recipe recipe = frame.RecipeFor(value.storage);
  // The storage's bounds cover the value's other uses, which the operator's outputs may reach.
  const std::optional<Bounds> bounds = need.need.bounds ? need.need.bounds : recipe.need.bounds;
  recipe.need = need.need;
  recipe.need.bounds = bounds;
  return Generate(*value.tensor, recipe, frame.device().Place(value.tensor->layout->device));
}

void OperatorStep::CheckInputs(const Frame& frame) {
  const at::DisableRecordFunctionGuard not_part_of_the_trace;
  const Plan& plan = frame.plan();
  for (const ValueIndex input : step_->inputs) {
    if (input != kNone && !HasShapeAndType(frame[input], *plan.values[input].tensor)) {
      got_recorded_inputs_ = false;
    }
  }
  for (const InputNeed& need : step_->needs) {
    const ValueIndex input = step_->inputs[need.input];
    if (Satisfies(frame[input], need.need)) continue;
    substitutes_.push_back({&need, GenerateFor(need, frame)});
    replaces_computed_input_ |= !plan.storages[plan.StorageOf(input)].is_input;
  }
}

void OperatorStep::CheckOutputs(const Frame& frame, std::span<const at::Tensor> outputs,
                                Findings& findings) {
  const Node& node = frame.plan().NodeOf(*step_);
  const bool runs_elsewhere = RunsElsewhere(node, frame.device());
  const TensorList recorded = TensorsOf(node.outputs);
  for (std::size_t i = 0; i < outputs.size(); ++i) {
    if (step_->outputs[i] == kNone) continue;
    const Repair repair = CheckOutput(node, i, *recorded[i], outputs[i], runs_elsewhere, findings);
    if (repair == Repair::kKeep) continue;
    repairs_.resize(outputs.size());
    repairs_[i] = repair;
  }
}

void OperatorStep::Call(const Frame& frame, std::vector<at::Tensor>& outputs) {
  c10::SmallVector<const at::Tensor*, 8> inputs;
  for (const ValueIndex input : step_->inputs) {
    inputs.push_back(input == kNone ? nullptr : &frame[input]);
  }
  for (const Substitute& substitute : substitutes_) {
    inputs[substitute.need->input] = &substitute.tensor;
  }
  operator_->Call({inputs.data(), inputs.size()}, outputs);
}

// On the recorded kind of device the job ran this very call, so a refusal means that the trace is
// wrong. Anything else is a limit of this machine or of generated data.
void OperatorStep::Fail(const Frame& frame, const std::exception& error, Findings& findings) {
  const Node& node = frame.plan().NodeOf(*step_);
  const std::string_view what = FirstLine(error.what());
  // A sparse input's layout and entries are not recorded, so ours may be what it refuses.
  const bool is_limit =
      RunsElsewhere(node, frame.device()) || AnyTensor(node.inputs, &RecordedTensor::is_sparse) ||
      IsAnyOf<c10::NotImplementedError, c10::LinAlgError, HostMemoryError, std::bad_alloc>(error);
  if (!is_limit) {
    findings.Add(Rule::kOperatorFailed, node.id,
                 fmt::format("{}({}) failed: {}", node.name, ToText(node.inputs), what),
                 std::string(node.name));
  }
  failure_ = fmt::format("it failed here: {}", what);
  operator_.reset();
}

void OperatorStep::Run(Frame& frame, bool is_first_pass, Findings& findings) {
  static thread_local std::vector<at::Tensor> outputs;
  if (runs()) {
    try {
      if (is_first_pass) CheckInputs(frame);
      Call(frame, outputs);
      if (is_first_pass) CheckOutputs(frame, outputs, findings);
    } catch (const c10::OutOfMemoryError&) {
      throw;  // Its stand-in would not fit either.
    } catch (const std::exception& error) {
      Fail(frame, error, findings);
    }
  }
  for (std::size_t i = 0; i < step_->outputs.size(); ++i) {
    const ValueIndex value = step_->outputs[i];
    if (value == kNone) continue;
    const Repair repair = !runs()            ? Repair::kReplace
                          : repairs_.empty() ? Repair::kKeep
                                             : repairs_[i];
    if (repair == Repair::kKeep) {
      frame.Set(value, std::move(outputs[i]));
    } else {
      frame.Set(value, repair == Repair::kReplace
                           ? frame.StandIn(*step_, value)
                           : Restrided(outputs[i], *frame.plan().values[value].tensor));
    }
    if (step_->fills_output) frame.FillAllocation(value);
  }
  outputs.clear();
}

}  // namespace et
