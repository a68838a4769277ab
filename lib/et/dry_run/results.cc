#include "et/dry_run/results.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ThreadLocalState.h>
#include <ATen/ops/empty_strided.h>

#include <algorithm>
#include <mutex>
#include <span>
#include <string>
#include <unordered_map>

#include "et/dry_run/memory.h"
#include "et/dry_run/shared_results.h"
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
  std::optional<SharedResults> shared;
};

KnownResults& Known() {
  static auto* const known = new KnownResults;  // Never destroyed, because it holds Python objects.
  return *known;
}

// A call's cache key. Floats are usually left out: they do not change the shapes of an
// operator that takes a tensor, and a learning rate schedule would give a new key in every step.
// A GPU is written as its distance from the first one in the call, so that all ranks have one key.
class Signature {
 public:
  Signature(const c10::OperatorName& op, bool with_floats) : with_floats_(with_floats) {
    text.reserve(512);
    text.append(op.name).append(op.overload_name);
  }

  void Add(const c10::IValue& value) {
    if (value.isTensor() && value.toTensor().defined()) {
      const at::Tensor& tensor = value.toTensor();
      Append('T', tensor.scalar_type(), tensor.unsafeGetTensorImpl()->is_wrapped_number(),
             tensor.dim());
      AddDevice(tensor.device());
      for (const std::int64_t size : tensor.sizes()) Append(size);
      for (const std::int64_t stride : tensor.strides()) Append(stride);
    } else if (value.isList()) {
      Append('L', value.toListRef().size());
      for (const c10::IValue& item : value.toListRef()) Add(item);
    } else if (value.isInt()) {
      Append('I', value.toInt());
    } else if (value.isBool()) {
      Append('B', value.toBool());
    } else if (value.isDouble()) {
      Append('F', with_floats_ ? value.toDouble() : 0);
    } else if (value.isDevice()) {
      AddDevice(value.toDevice());
    } else {
      text.append(value.isString() ? value.toStringRef() : value.tagKind()).push_back(';');
    }
  }

  std::string text;

 private:
  template <typename... Plain>
  void Append(const Plain&... values) {
    (text.append(reinterpret_cast<const char*>(&values), sizeof values), ...);
  }

  void AddDevice(c10::Device device) {
    const bool is_numbered_gpu = device.is_cuda() && device.has_index();
    if (is_numbered_gpu && !first_gpu_) first_gpu_ = device.index();
    Append('D', device.type(), is_numbered_gpu ? device.index() - first_gpu_.value_or(0) : 0);
  }

  bool with_floats_;
  std::optional<int> first_gpu_;
};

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
      results.are_on_gpu.push_back(fake.is_cuda());
      return to_meta(fake);
    }));
  }
  for (std::size_t i = 0; i < fakes.size(); ++i) {
    const std::vector<at::Tensor> metas = DefinedTensorsIn(MapTensors(fakes[i], to_meta));
    if (!IsWritten(op.schema().arguments()[i])) continue;
    results.written.insert(results.written.end(), metas.begin(), metas.end());
  }
  return results;
}

}  // namespace

void UseThisFakeMode(JobHost& host) {
  Known().host = &host;
  Known().fake_mode.emplace();
}

void ShareResultsIn(const std::filesystem::path& file) { Known().shared.emplace(file); }

const Results& FindResults(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments) {
  const bool is_factory = std::ranges::none_of(
      arguments, [](const c10::IValue& value) { return value.isTensor() || value.isTensorList(); });
  const bool resizes_output = std::ranges::any_of(op.schema().arguments(), &c10::Argument::is_out);
  Signature of_call(op.operator_name(), is_factory || resizes_output);
  for (const c10::IValue& value : arguments) of_call.Add(value);
  const std::string& signature = of_call.text;
  KnownResults& known = Known();
  {
    const std::scoped_lock lock(known.lock);
    const auto found = known.by_signature.find(signature);
    if (found != known.by_signature.end()) return found->second;
    if (std::optional<Results> shared =
            known.shared ? known.shared->Find(signature) : std::nullopt) {
      return known.by_signature.try_emplace(signature, *std::move(shared)).first->second;
    }
  }
  Results results;
  try {
    results = InferResults(op, arguments);  // This takes the GIL, so `lock` must not be held.
  } catch (const std::exception&) {
    known.host->ForgetError();
  }
  const std::scoped_lock lock(known.lock);
  if (known.shared) known.shared->Add(signature, results);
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
