#include "et/record/value_digests.h"

#include <ATen/Context.h>
#include <ATen/EmptyTensor.h>
#include <ATen/core/grad_mode.h>

#include <cmath>
#include <string_view>

#include "et/base/numbers.h"
#include "et/ops/labels.h"
#include "et/ops/value_flow.h"
#include "et/record/operator_notes.h"
#include "et/record/tensor_access.h"

namespace et {
namespace {

ValueDigests::Reader dry_run_reader = nullptr;

std::uint64_t HashOfBytes(const void* data, std::size_t bytes) {
  return std::hash<std::string_view>()({static_cast<const char*>(data), bytes});
}

bool HasPlainValues(const at::Tensor& tensor) {
  const c10::TensorImpl& inner = *tensor.unsafeGetTensorImpl();
  if (!tensor.defined() || !IsPlain(inner) || !HoldsData(StorageWithin(inner)) ||
      inner.is_wrapped_number() || tensor.is_quantized() || tensor.numel() == 0) {
    return false;
  }
  // FSDP shrinks the storages of tensors that stay alive.
  return at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize(),
                                          tensor.storage_offset()) <= tensor.storage().nbytes();
}

// Adds up the 64-bit words where the tensor is, so that a large one is never copied. Only what is
// left over goes to the host. Empty for a large tensor that does not start at a word.
std::optional<ValueHash> HashOfAllBytes(const at::Tensor& tensor) {
  constexpr std::int64_t kWord = 8;
  constexpr std::int64_t kCopiedWhole = 1 << 16;
  const at::Tensor bytes = tensor.as_strided({tensor.numel()}, {1}).view(at::kByte);
  const std::int64_t summed = bytes.numel() > kCopiedWhole ? bytes.numel() / kWord * kWord : 0;
  std::int64_t sum = 0;
  if (summed > 0) {
    if (reinterpret_cast<std::uintptr_t>(bytes.const_data_ptr()) % kWord != 0 ||
        bytes.storage_offset() % kWord != 0) {
      return std::nullopt;
    }
    sum = bytes.slice(0, 0, summed).view(at::kLong).sum().item<std::int64_t>();
  }
  const at::Tensor rest = bytes.slice(0, summed).cpu();
  return ValueHash{HashOf(sum, HashOfBytes(rest.const_data_ptr(), rest.nbytes()))};
}

std::optional<c10::Device> GpuOfCall(c10::ArrayRef<const c10::IValue> inputs) {
  std::optional<c10::Device> gpu;
  for (const c10::IValue& input : inputs) {
    if (input.isDevice() && input.toDevice().is_cuda()) gpu = input.toDevice();
    ForEachTensorIn(input, [&](const at::Tensor& tensor) {
      if (tensor.defined() && tensor.unsafeGetTensorImpl()->is_cuda()) gpu = tensor.device();
    });
  }
  return gpu;
}

// A custom function counts without a gradient, because that is how data enters a DTensor.
bool TakesPartInTraining(const at::RecordFunction& call) {
  if (!at::GradMode::is_enabled()) return false;
  bool takes_part = call.scope() == at::RecordScope::FUNCTION && !call.operator_name();
  for (const c10::IValue& input : InputsOfCall(call)) {
    ForEachTensorIn(input, [&](const at::Tensor& tensor) {
      takes_part = takes_part || (tensor.defined() && tensor.requires_grad());
    });
  }
  return takes_part;
}

}  // namespace

void ValueDigests::ReadWith(Reader reader) { dry_run_reader = reader; }

std::optional<ValueHash> ValueDigests::OfParameter(const at::Tensor& parameter) {
  if (!HasPlainValues(parameter) || !parameter.is_non_overlapping_and_dense()) return std::nullopt;
  const PlainCalls plain;
  if (dry_run_reader != nullptr) return dry_run_reader(parameter);
  return HashOfAllBytes(parameter);
}

// The elements lie a multiple of the golden ratio apart: evenly spaced ones could all be padding.
std::uint64_t ValueDigests::OfElements(const at::Tensor& tensor) {
  constexpr std::int64_t kMost = 256;
  const std::int64_t count = tensor.numel();
  const std::int64_t step =
      count <= kMost ? 1 : static_cast<std::int64_t>(static_cast<double>(count) * 0.6180339887) | 1;
  const auto* const data = static_cast<const char*>(tensor.const_data_ptr());
  std::uint64_t hash = HashOfBytes(tensor.sizes().data(), tensor.dim() * sizeof(std::int64_t));
  for (std::int64_t i = 0; i < std::min(count, kMost); ++i) {
    std::int64_t offset = 0;
    std::int64_t rest = i * step % count;
    for (std::int64_t dimension = tensor.dim() - 1; dimension >= 0; --dimension) {
      offset += rest % tensor.size(dimension) * tensor.stride(dimension);
      rest /= tensor.size(dimension);
    }
    hash = Mix(hash, HashOfBytes(data + (offset * tensor.element_size()), tensor.itemsize()));
  }
  return hash;
}

std::uint64_t ValueDigests::OfGenerator(const at::Generator& generator) {
  const PlainCalls plain;
  const std::scoped_lock lock(generator.unsafeGetGeneratorImpl()->mutex_);
  const at::Tensor state = generator.get_state();
  return HashOfBytes(state.const_data_ptr(), state.nbytes());
}

void ValueDigests::Note(const at::RecordFunction& call, const SourceLocation* location,
                        bool is_forward) {
  const c10::ArrayRef<const c10::IValue> inputs = InputsOfCall(call);
  const Node named{.name = call.name()};
  if (MayDrawRandomNumbers(named.name) || IsGraphCall(named)) {
    const auto* const given = std::ranges::find_if(inputs, &c10::IValue::isGenerator);
    try {
      const c10::Device device = GpuOfCall(inputs).value_or(c10::kCPU);
      Add(call, location, -1,
          {OfGenerator(given != inputs.end() ? given->toGenerator()
                                             : at::globalContext().defaultGenerator(device))});
    } catch (const c10::Error&) {
      return;  // A GPU's generator cannot be read during a capture, and an operator may be invalid.
    }
  }
  if (!is_forward) return;
  if (!inputs.empty() && inputs.front().isTensor() && IsConversion(named.name)) {
    FindReuses(call, inputs.front().toTensor());
  }
  const bool trains = TakesPartInTraining(call);
  if (!trains && !GpuOfCall(inputs)) return;
  int position = -1;
  for (const c10::IValue& input : inputs) {
    ForEachTensorIn(input, [&](const at::Tensor& tensor) {
      ++position;
      if (!HasPlainValues(tensor) || tensor.requires_grad()) return;
      if (dry_run_reader == nullptr) {
        if (tensor.is_cpu()) Add(call, location, position, {OfElements(tensor)});
      } else if (trains || tensor.is_cpu()) {
        const std::optional<ValueHash> value = dry_run_reader(tensor);
        if (value) Add(call, location, position, *value);
      }
    });
  }
}

void ValueDigests::Add(const at::RecordFunction& call, const SourceLocation* location, int input,
                       ValueHash value) {
  const std::hash<std::string_view> hash;
  std::uint64_t site = HashOf(hash(call.name()), input, value.is_drawn);
  if (location != nullptr) {
    site = HashOf(site, hash(location->module), hash(location->file), location->line);
  }
  const std::scoped_lock lock(lock_);
  entries_.push_back({call.handle(), input, site, turns_[site]++, value});
}

// A round number is left out, since a constant could be equal to it by chance.
void ValueDigests::NoteRead(const at::RecordFunction& call) {
  if (call.outputs().size() != 1 || !call.outputs().front().isDouble()) return;
  const double number = call.outputs().front().toDouble();
  if (!(std::abs(number) < 1e30) || number * 64 == std::round(number * 64)) return;
  const std::scoped_lock lock(lock_);
  reads_[static_cast<float>(number)] = call.handle();
}

void ValueDigests::FindReuses(const at::RecordFunction& call, const at::Tensor& tensor) {
  constexpr std::int64_t kMostMetrics = 64;
  if (!HasPlainValues(tensor) || !tensor.is_cpu() || tensor.numel() > kMostMetrics ||
      !tensor.is_contiguous() || tensor.requires_grad()) {
    return;
  }
  const bool is_double = tensor.scalar_type() == at::kDouble;
  if (!is_double && tensor.scalar_type() != at::kFloat) return;
  const std::scoped_lock lock(lock_);
  for (std::int64_t i = 0; i < tensor.numel() && !reads_.empty(); ++i) {
    const auto read = reads_.find(is_double ? static_cast<float>(tensor.const_data_ptr<double>()[i])
                                            : tensor.const_data_ptr<float>()[i]);
    if (read != reads_.end()) reuses_.push_back({read->second, call.handle(), i});
  }
}

std::pair<std::vector<ValueDigests::Entry>, std::vector<ValueDigests::Reuse>> ValueDigests::Take() {
  const std::scoped_lock lock(lock_);
  return {std::exchange(entries_, {}), std::exchange(reuses_, {})};
}

}  // namespace et
