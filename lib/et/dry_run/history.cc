#include "et/dry_run/history.h"

#include <ATen/EmptyTensor.h>
#include <ATen/ops/zeros.h>

#include <atomic>
#include <cmath>
#include <map>
#include <mutex>

#include "et/base/numbers.h"
#include "et/dry_run/dry_run.h"
#include "et/dry_run/gpu_memory.h"
#include "et/dry_run/history_stamp.h"
#include "et/dry_run/memory.h"
#include "et/dry_run/overrides.h"
#include "et/dry_run/storage_table.h"
#include "et/ops/dry_run_ops.h"
#include "et/ops/value_flow.h"
#include "et/record/tensor_access.h"
#include "et/record/value_digests.h"

namespace et::dry_run {
namespace {

constexpr std::uint64_t kUntold = 0;
constexpr std::uint64_t kCommunicated = 1;
// Only a part of what was written is read. It may be the same value as any other.
constexpr std::uint64_t kPart = 2;

std::uint64_t Extend(std::uint64_t hash, std::uint64_t input) {
  return hash == kLostHistory || input == kLostHistory ? kLostHistory : Mix(hash, input);
}

// The bytes from a tensor's first element to its last.
struct Span {
  const c10::StorageImpl* storage = nullptr;  // Null if the tensor has no elements of its own.
  std::size_t begin = 0;
  std::size_t end = 0;

  bool is_whole() const { return begin == 0 && end == storage->nbytes(); }
};

Span SpanOf(const at::Tensor& tensor) {
  if (!tensor.defined() || tensor.layout() != c10::kStrided || tensor.is_nested() ||
      tensor.numel() == 0) {
    return {};
  }
  const std::size_t offset = tensor.storage_offset();
  return {StorageWithin(*tensor.unsafeGetTensorImpl()), offset * tensor.itemsize(),
          at::detail::computeStorageNbytes(tensor.sizes(), tensor.strides(), tensor.itemsize(),
                                           offset)};
}

class Histories {
 public:
  static Histories& Get() {
    static auto* const histories = new Histories;  // Threads outlive static destructors.
    return *histories;
  }

  std::optional<std::uint64_t> Read(const Span& span) {
    const std::scoped_lock lock(lock_);
    const History* const found = all_.Find(span.storage);
    if (found == nullptr) return std::nullopt;
    const auto& [base, parts] = *found;
    if (span.is_whole()) {
      std::uint64_t whole = base;
      for (const auto& [end, part] : parts) whole = Extend(whole, part.hash);
      return whole;
    }
    const auto part = parts.upper_bound(span.begin);
    if (part == parts.end() || part->second.begin >= span.end) {
      return base == kCommunicated ? kCommunicated : kPart;
    }
    return part->first == span.end && part->second.begin == span.begin ? part->second.hash : kPart;
  }

  void Write(const at::Tensor& tensor, std::optional<std::uint64_t> hash) {
    const Span span = SpanOf(tensor);
    if (span.storage == nullptr) return;
    if (hash) StampHistory(tensor, span.is_whole() || hash == kCommunicated ? *hash : kLostHistory);
    const std::scoped_lock lock(lock_);
    if (!hash && (span.is_whole() || all_.Find(span.storage) == nullptr)) {
      all_.Erase(span.storage);
      return;
    }
    History& history = all_.FindOrAdd(tensor.storage());
    // The owner of one part of a buffer may leave it as it is, where the others receive it.
    if (span.is_whole() || hash == kCommunicated) {
      history.base = hash.value_or(kUntold);
      history.parts.clear();
      return;
    }
    auto part = history.parts.upper_bound(span.begin);
    while (part != history.parts.end() && part->second.begin < span.end) {
      part = history.parts.erase(part);
    }
    history.parts.emplace_hint(part, span.end, Part{span.begin, hash.value_or(kUntold)});
  }

 private:
  struct Part {
    std::size_t begin = 0;
    std::uint64_t hash = 0;
  };
  struct History {
    std::uint64_t base = kUntold;       // Of the last write to all of it.
    std::map<std::size_t, Part> parts;  // Later writes, by their ends.
  };

  std::mutex lock_;
  StorageTable<History> all_;
};

// True once the job has read back a tensor that it saved. Small ones have no room for a stamp.
std::atomic<bool> has_reloaded = false;

// A tensor of one element may hold a number that Python computed from placeholders.
std::uint64_t HistoryOf(const at::Tensor& tensor) {
  const Span span = SpanOf(tensor);
  if (span.storage == nullptr) return kUntold;
  if (const std::optional<std::uint64_t> hash = Histories::Get().Read(span)) return *hash;
  if (tensor.numel() == 1 || span.end > span.storage->nbytes() || IsUnknown(tensor) ||
      !WasUsed(*span.storage)) {
    return kUntold;
  }
  const HiddenFromJob hidden;
  const at::Tensor values = OnHost(tensor);
  if (const std::optional<std::uint64_t> stamped = StampedHistory(values)) {
    has_reloaded = true;
    return span.is_whole() ? *stamped : kLostHistory;
  }
  const std::uint64_t hash = ValueDigests::OfElements(values);
  // Without a stamp, a large tensor that the dry run did not compute comes back as zeros.
  const bool is_blank =
      IsLarge(tensor) &&
      hash == ValueDigests::OfElements(at::zeros({}, values.options()).expand(values.sizes()));
  return is_blank ? kLostHistory : hash;
}

// As clip_grad_norm_ does, if it is called with no limit just to get the norm.
bool MultipliesByInfinity(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments) {
  if (!Multiplies(schema.name()) || !arguments[1].isTensor()) return false;
  const at::Tensor& factor = arguments[1].toTensor();
  return factor.unsafeGetTensorImpl()->is_wrapped_number() &&
         factor.scalar_type() == c10::kDouble && std::isinf(*factor.const_data_ptr<double>());
}

}  // namespace

HistoryStep::HistoryStep(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments,
                         c10::ArrayRef<std::size_t> reads, bool gives_values, std::uint64_t draw) {
  const auto for_each_read = [&](const auto& visit) {
    for (const std::size_t i : reads) {
      std::size_t index = 0;
      ForEachTensorIn(arguments[i],
                      [&](const at::Tensor& tensor) { visit(tensor, arguments[i], index++); });
    }
  };
  if (gives_values) {
    for_each_read([&](const at::Tensor& tensor, auto&&...) {
      gives_values = gives_values && !Histories::Get().Read(SpanOf(tensor));
    });
    if (gives_values) return;
  }
  const bool is_per_tensor =
      !arguments.empty() && arguments.front().isList() && WorksPerTensor(schema.name());
  const bool copies = OnlyCopies(schema.name());
  const std::uint64_t start = MultipliesByInfinity(schema, arguments)
                                  ? kLostHistory
                                  : Mix(std::hash<std::string>()(schema.name()), draw);
  std::uint64_t shared = start;
  for_each_read([&](const at::Tensor& tensor, const c10::IValue& argument, std::size_t index) {
    const bool is_own = is_per_tensor && !argument.isTensor();
    if (is_own && index >= by_index_.size()) by_index_.resize(index + 1, start);
    std::uint64_t& hash = is_own ? by_index_[index] : shared;
    std::uint64_t input = HistoryOf(tensor);
    // Parameters that come back out of a flat vector may be just as they went in.
    if (input == kPart && schema.is_mutable() && (copies || &argument == arguments.data())) {
      input = kLostHistory;
    }
    hash = copies ? input : Extend(hash, input);
  });
  for (std::uint64_t& hash : by_index_) hash = copies ? hash : Extend(hash, shared);
  of_all_ = shared;
}

void HistoryStep::Write(const c10::IValue& written) const {
  std::size_t index = written.isTensor() ? by_index_.size() : 0;
  ForEachTensorIn(written, [&](const at::Tensor& tensor) {
    Histories::Get().Write(tensor, index < by_index_.size() ? by_index_[index++] : of_all_);
  });
}

void RestartHistory(const at::Tensor& tensor, bool has_values) {
  Histories::Get().Write(tensor, has_values ? std::nullopt : std::optional(kCommunicated));
}

std::optional<std::uint64_t> HistoryAt(std::uintptr_t tensor) {
  const std::uint64_t hash = HistoryOf(TensorAt(tensor));
  const bool may_be_misread = has_reloaded && !IsLarge(TensorAt(tensor));
  return hash > kPart && !may_be_misread ? std::optional(hash) : std::nullopt;
}

}  // namespace et::dry_run
