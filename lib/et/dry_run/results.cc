#include "et/dry_run/results.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ThreadLocalState.h>
#include <ATen/ops/empty_strided.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>

#include "et/dry_run/memory.h"
#include "et/ops/dry_run_ops.h"
#include "et/record/named_arguments.h"
#include "et/record/tensor_access.h"

namespace et::dry_run {
namespace {

struct KnownResults {
  std::optional<at::ThreadLocalState> fake_mode;
  JobHost* host = nullptr;
  std::mutex lock;
  std::unordered_map<std::string, Results> by_signature;
};

KnownResults& Known() {
  static auto* const known = new KnownResults;  // Never destroyed, because it holds Python objects.
  return *known;
}

// Appends `value` to a cache key. Floats are usually left out: they do not change the shapes of an
// operator that takes a tensor, and a learning rate schedule would give a new key in every step.
void AddSignature(const c10::IValue& value, bool with_floats, std::string& text) {
  const auto out = std::back_inserter(text);
  if (value.isTensor() && value.toTensor().defined()) {
    const at::Tensor& tensor = value.toTensor();
    fmt::format_to(out, "{}{}{}{}{}", tensor.device().str(), c10::toString(tensor.scalar_type()),
                   std::span(tensor.sizes()), std::span(tensor.strides()),
                   tensor.unsafeGetTensorImpl()->is_wrapped_number());
  } else if (value.isList()) {
    for (const c10::IValue& item : value.toListRef()) AddSignature(item, with_floats, text);
  } else if (value.isInt() || value.isBool()) {
    fmt::format_to(out, "{}", value.isInt() ? value.toInt() : static_cast<int>(value.toBool()));
  } else if (value.isDouble() && with_floats) {
    fmt::format_to(out, "{}", value.toDouble());
  } else if (value.isDevice() || value.isString()) {
    text += value.isDevice() ? value.toDevice().str() : value.toStringRef();
  }
  fmt::format_to(out, "{};", value.tagKind());
}

at::Tensor FakeLike(const at::Tensor& tensor) {
  if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) return tensor;
  return at::empty_strided(tensor.sizes(), tensor.strides(), tensor.options());
}

Results InferResults(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments) {
  const at::ThreadLocalStateGuard in_fake_mode(Known().fake_mode.value());
  const at::DisableRecordFunctionGuard unrecorded;
  Results results{.are_known = true};
  c10::Stack fakes;
  for (const c10::IValue& argument : arguments) {
    fakes.push_back(argument.isGenerator() ? c10::IValue() : MapTensors(argument, FakeLike));
  }
  c10::Stack stack = fakes;
  op.callBoxed(stack);
  const auto to_meta = [&](const at::Tensor& fake) -> at::Tensor {
    TORCH_CHECK(fake.layout() == c10::kStrided && !fake.is_quantized() &&
                    (fake.device().is_cpu() || fake.device().is_cuda()),
                "the result is no plain tensor");
    results.is_large = results.is_large || IsLarge(fake);
    return at::detail::empty_strided_meta(fake.sizes(), fake.strides(), fake.scalar_type());
  };
  for (const c10::IValue& value : stack) {
    results.returns.push_back(MapTensors(value, [&](const at::Tensor& fake) {
      results.devices.push_back(fake.device());
      return to_meta(fake);
    }));
  }
  for (const c10::IValue& value : fakes) results.arguments.push_back(MapTensors(value, to_meta));
  return results;
}

}  // namespace

void UseThisFakeMode(JobHost& host) {
  Known().host = &host;
  Known().fake_mode.emplace();
}

const Results& FindResults(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments) {
  const bool is_factory = std::ranges::none_of(
      arguments, [](const c10::IValue& value) { return value.isTensor() || value.isTensorList(); });
  const bool resizes_output = std::ranges::any_of(op.schema().arguments(), &c10::Argument::is_out);
  std::string signature = c10::toString(op.operator_name());
  for (const c10::IValue& value : arguments) {
    AddSignature(value, is_factory || resizes_output, signature);
  }
  KnownResults& known = Known();
  {
    const std::scoped_lock lock(known.lock);
    const auto found = known.by_signature.find(signature);
    if (found != known.by_signature.end()) return found->second;
  }
  Results results;
  try {
    results = InferResults(op, arguments);  // This takes the GIL, so `lock` must not be held.
  } catch (const std::exception&) {
    known.host->ForgetError();
  }
  const std::scoped_lock lock(known.lock);
  return known.by_signature.try_emplace(signature, std::move(results)).first->second;
}

void CheckAsTheKernelWould(const c10::FunctionSchema& schema,
                           c10::ArrayRef<c10::IValue> arguments) {
  const KernelChecks checks = KernelChecksOf(schema.name());
  const NamedArguments named(schema, arguments);
  if (checks.needs_one_dtype && named.Get("out_dtype").isNone()) {
    const c10::ScalarType first = arguments.front().toTensor().scalar_type();
    for (const c10::IValue& argument : arguments) {
      if (!argument.isTensor() || !argument.toTensor().defined()) continue;
      TORCH_CHECK(argument.toTensor().scalar_type() == first, schema.name(),
                  " needs one dtype, but got ", first, " and ", argument.toTensor().scalar_type());
    }
  }
  if (checks.indices.empty()) return;
  const at::Tensor indices = named.Get(checks.indices).toTensor();
  if (IsUnknown(indices) || IsLarge(indices)) return;
  const std::int64_t count = named.Get(checks.indexed).toTensor().size(checks.dimension);
  const std::optional<std::int64_t> ignored = named.Get("ignore_index").toOptional<std::int64_t>();
  const at::Tensor values = OnHost(indices).to(at::kLong).contiguous();
  for (const std::int64_t index :
       std::span(values.const_data_ptr<std::int64_t>(), values.numel())) {
    TORCH_CHECK_INDEX((index >= 0 && index < count) || index == ignored, schema.name(), ": index ",
                      index, " is out of range for a size of ", count);
  }
}

}  // namespace et::dry_run
