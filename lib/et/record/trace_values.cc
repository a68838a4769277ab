#include "et/record/trace_values.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cmath>
#include <iterator>

#include "et/record/rank_output.h"

namespace et {
namespace {

std::string OpaqueText(const c10::IValue& value) {
  return fmt::format("\"<{}>\"", value.tagKind());
}

std::string ScalarText(const c10::IValue& value) {
  if (value.isInt()) return std::to_string(value.toInt());
  if (value.isBool()) return value.toBool() ? "true" : "false";
  if (value.isString()) return Quoted(value.toStringRef());
  if (value.isDevice()) return Quoted(value.toDevice().str());
  if (!value.isDouble()) return OpaqueText(value);
  const std::string text = fmt::format("{:f}", value.toDouble());
  return std::isfinite(value.toDouble()) ? text : Quoted(text);
}

}  // namespace

std::uint64_t TraceIds::Of(const void* address) {
  const std::scoped_lock lock(lock_);
  std::uint64_t& id = by_address_[address];
  if (id == 0) id = Next();
  return id;
}

void TraceValues::AddToAll(char mark) {
  for (std::string* const list : {&values_, &shapes_, &types_, &strides_}) list->push_back(mark);
}

void TraceValues::Add(const c10::IValue& value) {
  if (!types_.empty()) AddToAll(',');
  types_ += '"';
  AddWithin(value);
  types_ += '"';
}

void TraceValues::AddOnlyType(const c10::IValue& value) {
  if (!types_.empty()) AddToAll(',');
  types_ += Quoted(value.tagKind());
  values_ += OpaqueText(value);
  shapes_ += "[]";
  strides_ += "[]";
}

void TraceValues::AddWithin(const c10::IValue& value) {
  types_ += value.tagKind();
  if (value.isTensor()) return AddTensor(value.toTensor());
  if (value.isTuple()) return AddItems(value.toTupleRef().elements());
  if (value.isList()) {
    // PyTorch's observer cuts lists at this length, and readers treat such a list as truncated.
    constexpr std::size_t kMaxItems = 4097;
    const c10::ArrayRef<c10::IValue> items = value.toListRef();
    return AddItems(items.slice(0, std::min(items.size(), kMaxItems)));
  }
  values_ += ScalarText(value);
  shapes_ += "[]";
  strides_ += "[]";
}

void TraceValues::AddItems(c10::ArrayRef<c10::IValue> items) {
  AddToAll('[');
  for (const c10::IValue& item : items) {
    if (&item != items.begin()) AddToAll(',');
    AddWithin(item);
  }
  AddToAll(']');
}

void TraceValues::AddTensor(const at::Tensor& tensor) {
  const c10::TensorImpl& inner = *tensor.unsafeGetTensorImpl();
  const bool has_sizes = tensor.defined() && !inner.has_symbolic_sizes_strides();
  c10::IntArrayRef sizes;
  c10::IntArrayRef strides;
  const std::int64_t elements = inner.is_nested() && has_sizes ? inner.numel() : 0;
  std::vector<std::int64_t> zeros;
  try {
    if (has_sizes) sizes = tensor.sizes();
    if (has_sizes) strides = tensor.strides();
  } catch (const c10::Error&) {
    has_unknown_layout_ = true;
    if (inner.is_nested()) sizes = elements;
    zeros.resize(sizes.size());
    strides = zeros;
  }
  fmt::format_to(std::back_inserter(shapes_), "[{}]", fmt::join(sizes, ","));
  fmt::format_to(std::back_inserter(strides_), "[{}]", fmt::join(strides, ","));
  types_.append("(").append(tensor.dtype().name()).append(")");
  const std::uint64_t id = ids_.Of(&inner);
  c10::StorageImpl* const storage = inner.unsafe_storage().unsafeGetStorageImpl();
  if (!has_sizes || storage == nullptr) {
    fmt::format_to(std::back_inserter(values_), R"([{},0,0,0,0,""])", id);
    return;
  }
  fmt::format_to(std::back_inserter(values_), R"([{},{},{},{},{},"{}"])", id,
                 ids_.Of(storage->_mutable_data_ptr_no_checks().get()),
                 hidden_ != nullptr ? hidden_->ShownOffset(inner) : inner.storage_offset(),
                 inner.numel(), inner.itemsize(), inner.device().str());
}

std::string TraceValues::Json() const {
  return fmt::format(R"({{"values": [{}], "shapes": [{}], "types": [{}], "strides": [{}]}})",
                     values_, shapes_, types_, strides_);
}

}  // namespace et
