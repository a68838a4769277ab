#include "et/record/hidden_numbers.h"

#include <c10/util/accumulate.h>

#include "et/base/text.h"
#include "et/record/tensor_access.h"

namespace et {
namespace {

// A shorter one is no vocabulary, but heads, gates or the like.
constexpr std::int64_t kLongDimension = 64;

// Its sizes can be read with no call into Python.
bool IsPlain(const c10::TensorImpl& tensor) {
  return StorageWithin(tensor) != nullptr && !tensor.has_symbolic_sizes_strides() &&
         !tensor.is_python_dispatch() && !tensor.is_nested();
}

const c10::TensorImpl* PlainTensorIn(const c10::IValue& value) {
  const c10::TensorImpl* const tensor = value.isTensor() ? value.unsafeToTensorImpl() : nullptr;
  return tensor != nullptr && IsPlain(*tensor) ? tensor : nullptr;
}

bool FillsOneInteger(const c10::FunctionSchema& schema, c10::ArrayRef<const c10::IValue> inputs) {
  if (!IsOneOf(schema.name(), {"aten::fill_", "aten::fill", "aten::full", "aten::full_like",
                               "aten::new_full", "aten::scalar_tensor"})) {
    return false;
  }
  const c10::TensorImpl* const like = PlainTensorIn(inputs.front());
  const std::optional<int> size = schema.argumentIndexWithName("size");
  const std::optional<int> dtype = schema.argumentIndexWithName("dtype");
  std::int64_t elements = like != nullptr ? like->numel() : 1;
  if (size && inputs[*size].isIntList()) {
    elements = c10::multiply_integers(inputs[*size].toIntVector());
  }
  at::ScalarType type = like != nullptr ? like->dtype().toScalarType() : at::kLong;
  if (dtype && inputs[*dtype].isInt()) type = inputs[*dtype].toScalarType();
  return elements == 1 && c10::isIntegralType(type, /*includeBool=*/false);
}

}  // namespace

HiddenNumbers::Call HiddenNumbers::Begin(const c10::FunctionSchema& schema,
                                         c10::ArrayRef<const c10::IValue> inputs,
                                         const Call& outer) {
  const std::string& name = schema.name();
  Call call{.hides_result = IsOneOf(name, {"aten::item", "aten::_local_scalar_dense"})};
  if (inputs.empty() || inputs.size() != schema.arguments().size()) return call;
  const std::scoped_lock lock(lock_);
  const c10::TensorImpl* const first = PlainTensorIn(inputs.front());
  if (first != nullptr) {
    call.storage = StorageWithin(*first);
    call.shift = ShiftOf(*first);
  }
  const auto is_int = [&](std::size_t position) { return inputs[position].isInt(); };
  if (IsOneOf(name, {"aten::select", "aten::select_copy"}) && is_int(1) && is_int(2)) {
    if (first != nullptr) {
      RenumberRow(inputs[0].toTensor(), inputs[1].toInt(), inputs[2].toInt(), call);
    } else if (inputs[2].toInt() >= kLongDimension) {  // The subclass's own select follows.
      call.substitute = {2, 0};
    }
  } else if (name == "aten::select_backward" && inputs[1].isIntList() && is_int(3)) {
    const std::vector<std::int64_t> sizes = inputs[1].toIntVector();
    const std::int64_t dimension = c10::maybe_wrap_dim(inputs[2].toInt(), std::ssize(sizes));
    if (sizes.at(dimension) >= kLongDimension && inputs[3].toInt() > 0) call.substitute = {3, 0};
  } else if (name == "aten::as_strided" && is_int(3)) {
    if (outer.substitute && outer.storage == call.storage) call.shift = outer.shift;
    if (call.shift != 0)
      call.substitute = {3, std::max<std::int64_t>(inputs[3].toInt() - call.shift, 0)};
  } else {
    HideValue(schema, inputs, call);
  }
  return call;
}

void HiddenNumbers::RenumberRow(const at::Tensor& tensor, std::int64_t dimension,
                                std::int64_t index, Call& call) {
  if (dimension < -tensor.dim() || dimension >= tensor.dim()) return;  // The call will say so.
  const std::int64_t size = tensor.size(dimension);
  if (size < kLongDimension || index < 0 || index >= size) return;
  const Views fresh = {tensor.unsafeGetTensorImpl()->unsafe_storage().getWeakStorageImpl()};
  Views& views = views_.try_emplace(call.storage, fresh).first->second;
  Rows& rows = views.rows[{size, tensor.stride(dimension)}];
  const std::int64_t shown = rows.try_emplace(index, rows.size()).first->second;
  call.substitute = {2, shown};
  call.shift += (index - shown) * tensor.stride(dimension);
}

void HiddenNumbers::HideValue(const c10::FunctionSchema& schema,
                              c10::ArrayRef<const c10::IValue> inputs, Call& call) {
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    if (!inputs[position].isInt() || inputs[position].toInt() <= 1) continue;
    const c10::Argument& argument = schema.arguments()[position];
    if (argument.type()->kind() != c10::TypeKind::NumberType ||
        !IsOneOf(argument.name(), {"self", "s", "other", "value", "fill_value", "test_element"})) {
      continue;
    }
    if (FillsOneInteger(schema, inputs)) private_.insert(inputs[position].toInt());
    if (private_.contains(inputs[position].toInt())) call.substitute = {position, 1};
  }
}

void HiddenNumbers::End(const Call& call, c10::ArrayRef<c10::IValue> outputs) {
  if (!call.hides_result && call.shift == 0) return;
  const std::scoped_lock lock(lock_);
  for (const c10::IValue& output : outputs) {
    if (call.hides_result && output.isInt() && output.toInt() > 1) private_.insert(output.toInt());
    ForEachTensorIn(output, [&](const at::Tensor& tensor) {
      const c10::TensorImpl& view = *tensor.unsafeGetTensorImpl();
      if (!IsPlain(view) || StorageWithin(view) != call.storage) return;
      views_.at(call.storage).shifts[{view.storage_offset(), view.numel()}] = call.shift;
    });
  }
}

std::int64_t HiddenNumbers::ShiftOf(const c10::TensorImpl& tensor) const {
  const auto views = views_.find(StorageWithin(tensor));
  if (views == views_.end()) return 0;
  const auto shift = views->second.shifts.find({tensor.storage_offset(), tensor.numel()});
  return shift == views->second.shifts.end() ? 0 : shift->second;
}

std::int64_t HiddenNumbers::ShownInteger(std::int64_t value) {
  const std::scoped_lock lock(lock_);
  return private_.contains(value) ? 1 : value;
}

std::int64_t HiddenNumbers::ShownOffset(const c10::TensorImpl& tensor) {
  const std::int64_t offset = tensor.storage_offset();
  if (!IsPlain(tensor)) return offset;
  const std::scoped_lock lock(lock_);
  return std::max<std::int64_t>(offset - ShiftOf(tensor), 0);
}

}  // namespace et
