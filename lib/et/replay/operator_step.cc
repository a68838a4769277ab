#include "et/replay/operator_step.h"

#include <ATen/EmptyTensor.h>
#include <ATen/record_function.h>
#include <c10/util/SmallVector.h>
#include <fmt/format.h>

#include <algorithm>

#include "et/backend/host_allocator.h"
#include "et/base/text.h"
#include "et/ops/input_needs.h"

namespace et {
namespace {

template <typename... Errors>
bool IsAnyOf(const std::exception& error) {
  return (... || (dynamic_cast<const Errors*>(&error) != nullptr));
}

// Returns the kinds of data to retry a failed operator with, likeliest first. Most accept one.
std::vector<DataNeed> SafeValues(const RecordedTensor& tensor) {
  using enum DataNeed::Pattern;
  const Shape shape = tensor.shape();
  if (IsInteger(tensor.dtype()) || tensor.dtype() == DType::kBool) {
    return {{.bounds = Bounds{1, 1}},
            {.bounds = Bounds{0, 0}},
            {.pattern = kRunCount, .bounds = Bounds{0, tensor.numel()}, .count = tensor.numel()}};
  }
  const bool is_square = shape.size() >= 2 && SizeAt(shape, -1) == SizeAt(shape, -2);
  return {{kProbability},
          {is_square ? kPositiveDefinite : kPositive},
          {.pattern = kRunCount, .bounds = Bounds{1, tensor.numel()}, .count = tensor.numel()}};
}

}  // namespace

OperatorStep::OperatorStep(const Step& step, const Node& node, std::unique_ptr<BoundOperator> op)
    : step_(&step),
      operator_(std::move(op)),
      may_crash_on_values_(
          node.is_added() ||
          (!IsBuiltIn(node) && AnyTensor(node.inputs, [](const RecordedTensor& input) {
            return IsInteger(input.dtype());
          }))) {}

bool OperatorStep::has_generated_needs() const {
  const auto is_generated = [](const InputNeed& input) {
    return !input.need.saved && input.need.values.empty();
  };
  return std::ranges::any_of(replacements_, is_generated, &Replacement::need) ||
         std::ranges::any_of(step_->needs, is_generated);
}

std::vector<at::Tensor> OperatorStep::substitutes() const {
  std::vector<at::Tensor> tensors(replacements_.size());
  std::ranges::transform(replacements_, tensors.begin(), &Replacement::tensor);
  return tensors;
}

void OperatorStep::Reset(const Frame& frame) {
  for (Replacement& replacement : replacements_) {
    replacement.tensor = GenerateFor(replacement.need, frame);
  }
}

at::Tensor OperatorStep::GenerateFor(const InputNeed& need, const Frame& frame) const {
  const at::DisableRecordFunctionGuard not_part_of_the_trace;
  const PlannedValue& value = frame.plan().values[step_->inputs[need.input]];
  Recipe recipe = frame.RecipeFor(value.storage);
  // If `need` sets no bounds, keep the storage's. They come from other operators that read this
  // input, and this operator's outputs may reach those operators too.
  const std::optional<Bounds> bounds = need.need.bounds ? need.need.bounds : recipe.need.bounds;
  recipe.need = need.need;
  recipe.need.bounds = bounds;
  at::Tensor tensor =
      Generate(*value.tensor, recipe,
               value.is_wrapped_number ? c10::Device(c10::kCPU)
                                       : frame.device().Place(value.tensor->layout->device));
  if (value.is_wrapped_number) tensor.unsafeGetTensorImpl()->set_wrapped_number(true);
  return tensor;
}

void OperatorStep::Substitute(const InputNeed& need, const Frame& frame) {
  replacements_.push_back({need, GenerateFor(need, frame)});
  const Plan& plan = frame.plan();
  replaces_computed_input_ |= !plan.storages[plan.StorageOf(step_->inputs[need.input])].is_input;
}

void OperatorStep::CheckInputs(const Frame& frame) {
  const at::DisableRecordFunctionGuard not_part_of_the_trace;
  const Plan& plan = frame.plan();
  for (const ValueIndex input : step_->inputs) {
    if (input == kNone) continue;
    if (!HasShapeAndType(frame[input], *plan.values[input].tensor)) got_recorded_inputs_ = false;
  }
  for (const InputNeed& need : step_->needs) {
    if (!Satisfies(frame[step_->inputs[need.input]], need.need)) Substitute(need, frame);
  }
}

void OperatorStep::CheckOutputs(const Frame& frame, std::span<const at::Tensor> outputs,
                                Findings& findings) {
  const Node& node = frame.plan().NodeOf(*step_);
  // Skip a view, such as detach, of saved state whose shape already differs from the recorded one.
  if (!got_recorded_inputs_ && OnlyViews(node)) return;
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
  for (const Replacement& replacement : replacements_) {
    inputs[replacement.need.input] = &replacement.tensor;
  }
  operator_->Call({inputs.data(), inputs.size()}, outputs);
}

// Retries a failed call with other data for each input alone, then for all inputs together. Then
// tries again with float arguments of 0 and 1 moved just inside (0, 1), as the trace may have
// rounded them. Never replaces an input that is written or returned: later steps share its storage.
bool OperatorStep::RetryWithOtherValues(const Frame& frame, std::vector<at::Tensor>& outputs) {
  constexpr std::size_t kMostInputs = 8;
  const Plan& plan = frame.plan();
  const Node& node = plan.NodeOf(*step_);
  std::vector<std::vector<InputNeed>> attempts(1);
  std::vector<std::vector<InputNeed>> together(3);
  for (std::size_t i = 0; i < std::min(step_->inputs.size(), kMostInputs); ++i) {
    const ValueIndex input = step_->inputs[i];
    if (input == kNone || step_->accesses[i] != Access::kRead ||
        !HasData(*plan.values[input].tensor)) {
      continue;
    }
    const std::vector<DataNeed> kinds = SafeValues(*plan.values[input].tensor);
    for (std::size_t kind = 0; kind < kinds.size(); ++kind) {
      attempts.push_back({{i, kinds[kind]}});
      if (std::ranges::count(step_->needs, i, &InputNeed::input) == 0) {
        together[kind].push_back({i, kinds[kind]});
      }
    }
  }
  attempts.insert(attempts.end(), together.begin(), together.end());
  const std::size_t needed = replacements_.size();
  const bool replaced_computed_input = replaces_computed_input_;
  for (const Rounding rounding : {Rounding::kAsRecorded, Rounding::kUndone}) {
    if (rounding == Rounding::kUndone) {
      if (node.is_added()) break;
      operator_ = *BindOperator(node, frame.device(), rounding);
    }
    for (const std::vector<InputNeed>& attempt : attempts) {
      try {
        for (const InputNeed& need : attempt) Substitute(need, frame);
        Call(frame, outputs);
        return true;
      } catch (const std::exception&) {
        replacements_.resize(needed);
        replaces_computed_input_ = replaced_computed_input;
      }
    }
  }
  return false;
}

// Whether meta tensors raise the error `refusal` too. If so, the call is invalid whatever its data.
bool OperatorStep::FailsOnMetaTensors(const Frame& frame, std::string_view refusal) {
  const Plan& plan = frame.plan();
  std::vector<at::Tensor> tensors(step_->inputs.size());
  std::vector<const at::Tensor*> inputs;
  for (std::size_t i = 0; i < tensors.size(); ++i) {
    const ValueIndex input = step_->inputs[i];
    if (input != kNone) {
      const RecordedTensor& recorded = *plan.values[input].tensor;
      tensors[i] = plan.values[input].is_wrapped_number
                       ? frame[input]
                       : at::Tensor(at::detail::empty_strided_meta(
                             recorded.layout->shape, recorded.layout->StridesOrContiguous(),
                             ScalarTypeOf(recorded.dtype())));
    }
    inputs.push_back(input == kNone ? nullptr : &tensors[i]);
  }
  try {
    std::vector<at::Tensor> outputs;
    operator_->Call(inputs, outputs);
  } catch (const std::exception& error) {
    return FirstLine(error.what()) == refusal;
  }
  return false;
}

void OperatorStep::StandIn(std::string reason) {
  failure_ = std::move(reason);
  operator_.reset();
}

// Runs the operator in the first pass, with checks. The job ran this call, so an error means a
// wrong trace if the device type is the recorded one and the input data is not the cause. Any other
// error is a limit of this machine or of generated data.
void OperatorStep::RunFirst(const Frame& frame, std::vector<at::Tensor>& outputs,
                            Findings& findings) {
  const Node& node = frame.plan().NodeOf(*step_);
  try {
    CheckInputs(frame);
    Call(frame, outputs);
  } catch (const std::exception& error) {
    // A sparse input's layout and entries are not recorded, so the generated ones may be the cause.
    if (AnyTensor(node.inputs, &RecordedTensor::is_sparse) ||
        IsAnyOf<c10::OutOfMemoryError, c10::NotImplementedError, HostMemoryError, std::bad_alloc>(
            error)) {
      throw;
    }
    got_recorded_inputs_ = false;  // A recording of the replay will contain the failed calls too.
    if (!RetryWithOtherValues(frame, outputs)) {
      const std::string_view what = FirstLine(error.what());
      if (RunsElsewhere(node, frame.device())) throw;
      rejected_generated_values_ = node.is_added() || !FailsOnMetaTensors(frame, what);
      if (rejected_generated_values_) {
        return StandIn(fmt::format("it failed here, on all values tried: {}", what));
      }
      findings.Add(Rule::kOperatorFailed, node.id,
                   fmt::format("{}({}) failed: {}", node.name, ToText(node.inputs), what),
                   std::string(node.name));
      throw;
    }
  }
  CheckOutputs(frame, outputs, findings);
}

void OperatorStep::Run(Frame& frame, bool is_first_pass, Findings& findings) {
  static thread_local std::vector<at::Tensor> outputs;
  if (runs()) {
    try {
      is_first_pass ? RunFirst(frame, outputs, findings) : Call(frame, outputs);
    } catch (const c10::OutOfMemoryError&) {
      throw;  // Generated outputs would not fit either.
    } catch (const std::exception& error) {
      StandIn(fmt::format("it failed here: {}", FirstLine(error.what())));
    }
  }
  StoreOutputs(frame, outputs);
}

void OperatorStep::RunOrThrow(Frame& frame) {
  std::vector<at::Tensor> outputs;
  Call(frame, outputs);
  StoreOutputs(frame, outputs);
}

void OperatorStep::StoreOutputs(Frame& frame, std::vector<at::Tensor>& outputs) {
  for (std::size_t i = 0; i < step_->outputs.size(); ++i) {
    const ValueIndex value = step_->outputs[i];
    if (value == kNone) continue;
    const Repair repair = !runs()            ? Repair::kReplace
                          : repairs_.empty() ? Repair::kKeep
                                             : repairs_[i];
    if (repair == Repair::kReplace) {
      frame.Set(value, frame.StandIn(*step_, value));
      continue;
    }
    at::Tensor& output = outputs[i];
    if (repair == Repair::kRestride) output = Restrided(output, *frame.plan().values[value].tensor);
    frame.Set(value,
              step_->fills_output ? frame.Filled(value, std::move(output)) : std::move(output));
  }
  outputs.clear();
}

}  // namespace et
