#include "et/dry_run/results.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ThreadLocalState.h>
#include <ATen/ops/empty_strided.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <mutex>
#include <string>
#include <unordered_map>

#include "et/dry_run/memory.h"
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
  static auto* const known = new KnownResults;  // It holds Python's objects.
  return *known;
}

// A float changes no shape of an operator that takes a tensor, and schedulers make many.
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

Results WorkOut(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments) {
  const at::ThreadLocalStateGuard in_fake_mode(Known().fake_mode.value());
  const at::DisableRecordFunctionGuard unrecorded;
  Results results{.are_known = true};
  c10::Stack fakes;
  for (const c10::IValue& argument : arguments) {
    fakes.push_back(argument.isGenerator() ? c10::IValue() : MapTensors(argument, FakeLike));
  }
  c10::Stack stack = fakes;
  op.callBoxed(stack);
  const auto keep_form = [&](const at::Tensor& fake) -> at::Tensor {
    TORCH_CHECK(fake.layout() == c10::kStrided && !fake.is_quantized() &&
                    (fake.device().is_cpu() || fake.device().is_cuda()),
                "the result is no plain tensor");
    results.is_large = results.is_large || IsLarge(fake);
    return at::detail::empty_strided_meta(fake.sizes(), fake.strides(), fake.scalar_type());
  };
  for (const c10::IValue& value : stack) {
    results.returns.push_back(MapTensors(value, [&](const at::Tensor& fake) {
      results.devices.push_back(fake.device());
      return keep_form(fake);
    }));
  }
  for (const c10::IValue& value : fakes) results.arguments.push_back(MapTensors(value, keep_form));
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
    results = WorkOut(op, arguments);  // It takes the GIL, so no lock is held.
  } catch (const std::exception&) {
    known.host->ForgetError();
  }
  const std::scoped_lock lock(known.lock);
  return known.by_signature.try_emplace(signature, std::move(results)).first->second;
}

}  // namespace et::dry_run
