#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <tuple>
#include <vector>

#include "et/base/numbers.h"
#include "et/base/small_vector.h"
#include "et/trace/dtype.h"

namespace et {

// A tensor's dtype, shape, strides and device. A trace stores each layout once, so two tensors of
// one trace have equal layouts exactly when their layout pointers are equal.
struct TensorLayout {
  DType dtype = DType::kUndefined;
  std::string type_name;  // As spelled in the file.
  std::int64_t numel = 0;
  std::int64_t item_size = 0;
  std::string device;  // Empty if the tensor has no storage: undefined or sparse.
  std::vector<std::int64_t> shape;
  std::optional<std::vector<std::int64_t>> strides;  // Recorded from schema 1.1.1 on.

  // The recorded strides, else those of a contiguous tensor.
  std::vector<std::int64_t> StridesOrContiguous() const;
  // The number of storage elements from the tensor's first element to its last, inclusive.
  std::int64_t Span() const;

  bool operator==(const TensorLayout&) const = default;
};

// A tensor as the trace records it. `id` and `storage` are derived from addresses, so unrelated
// tensors can reuse them. The planner works out which tensors are really the same.
struct RecordedTensor {
  std::int64_t id = 0;
  std::int64_t storage = 0;
  std::int64_t offset = 0;  // In elements.
  const TensorLayout* layout = nullptr;

  DType dtype() const { return layout->dtype; }
  std::span<const std::int64_t> shape() const { return layout->shape; }
  // Computed from the shape, so that it is right for sparse tensors too.
  std::int64_t numel() const { return Product(layout->shape); }
  bool is_defined() const { return dtype() != DType::kUndefined; }
  bool is_sparse() const { return is_defined() && layout->device.empty(); }
  bool is_meta() const { return layout->device == "meta"; }
  bool is_on_host() const { return layout->device == "cpu" || layout->device.empty(); }

  // Returns a key that two tensors of one trace share if they are the same view of one storage.
  auto View() const { return std::tuple(storage, offset, layout); }

  std::int64_t BeginByte() const { return SaturatingMultiply(offset, layout->item_size); }
  std::int64_t EndByte() const;
};

// An operator's argument or result. It points into its Trace's memory, so must not outlive it.
class Value {
 public:
  enum class Kind : std::uint8_t {
    kNone,
    kBool,
    kInt,
    kDouble,
    kString,
    kDevice,
    kTensor,
    kList,
    kOpaque,  // PyTorch recorded only the type, which `text` gives: Object, Generator, ...
  };

  Value() = default;
  static Value Bool(bool value) { return {Kind::kBool, 0, {.integer = value ? 1 : 0}}; }
  static Value Int(std::int64_t value) { return {Kind::kInt, 0, {.integer = value}}; }
  static Value Double(double value) { return {Kind::kDouble, 0, {.real = value}}; }
  static Value Text(Kind kind, std::string_view text) {
    return {kind, text.size(), {.text = text.data()}};
  }
  static Value Tensor(const RecordedTensor* tensor) {
    return {Kind::kTensor, 0, {.tensor = tensor}};
  }
  static Value List(std::span<const Value> items) {
    return {Kind::kList, items.size(), {.items = items.data()}};
  }

  Kind kind() const { return kind_; }
  bool is(Kind kind) const { return kind_ == kind; }

  // Each accessor returns nullopt, null or an empty value if the Value is of another kind.
  std::optional<bool> boolean() const {
    return is(Kind::kBool) ? std::optional(data_.integer != 0) : std::nullopt;
  }
  std::optional<std::int64_t> integer() const {
    return is(Kind::kInt) ? std::optional(data_.integer) : std::nullopt;
  }
  std::optional<double> number() const;  // Also converts an integer.
  std::string_view text() const {
    const bool has_text = is(Kind::kString) || is(Kind::kDevice) || is(Kind::kOpaque);
    return has_text ? std::string_view(data_.text, size_) : std::string_view();
  }
  const RecordedTensor* tensor() const { return is(Kind::kTensor) ? data_.tensor : nullptr; }
  std::span<const Value> items() const {
    return is(Kind::kList) ? std::span(data_.items, size_) : std::span<const Value>();
  }
  std::vector<std::int64_t> integers() const;  // The integers of a list.

 private:
  union Data {
    std::int64_t integer;
    double real;
    const char* text;
    const RecordedTensor* tensor;
    const Value* items;
  };

  Value(Kind kind, std::size_t size, Data data)
      : kind_(kind), size_(static_cast<std::uint32_t>(size)), data_(data) {}

  Kind kind_ = Kind::kNone;
  std::uint32_t size_ = 0;
  Data data_{.integer = 0};
};

// Calls `visit` for each tensor in `values`, including undefined tensors and those in lists.
template <typename Visitor>
void ForEachTensor(std::span<const Value> values, const Visitor& visit) {
  for (const Value& value : values) {
    if (const RecordedTensor* tensor = value.tensor()) {
      visit(*tensor);
    } else if (value.is(Value::Kind::kList)) {
      ForEachTensor(value.items(), visit);
    }
  }
}

// Whether `holds` is true of any tensor that ForEachTensor would visit.
template <typename Predicate>
bool AnyTensor(std::span<const Value> values, const Predicate& holds) {
  for (const Value& value : values) {
    const RecordedTensor* const tensor = value.tensor();
    if (tensor != nullptr ? std::invoke(holds, *tensor)
                          : value.is(Value::Kind::kList) && AnyTensor(value.items(), holds)) {
      return true;
    }
  }
  return false;
}

inline std::size_t CountTensors(std::span<const Value> values) {
  std::size_t count = 0;
  ForEachTensor(values, [&](const RecordedTensor&) { ++count; });
  return count;
}

using TensorList = SmallVector<const RecordedTensor*>;

TensorList TensorsOf(std::span<const Value> values);
inline TensorList TensorsOf(const Value& value) { return TensorsOf({&value, 1}); }

// Returns text such as "float32[2, 3]".
std::string ToText(const RecordedTensor& tensor);
std::string ToText(const Value& value);
std::string ToText(std::span<const Value> values);

}  // namespace et
