#include "et/record/hidden_numbers.h"

#include <c10/util/accumulate.h>

#include "et/base/text.h"
#include "et/record/tensor_access.h"

namespace et {
namespace {

// Rows of a shorter dimension keep their indices, as they are probably heads or gates, not tokens.
constexpr std::int64_t kLongDimension = 64;

const c10::TensorImpl* PlainTensorIn(const c10::IValue& value) {
  const c10::TensorImpl* const tensor = value.isTensor() ? value.unsafeToTensorImpl() : nullptr;
  return tensor != nullptr && IsPlain(*tensor) ? tensor : nullptr;
}

bool FillsOneInteger(const c10::FunctionSchema& schema, c10::ArrayRef<const c10::IValue> inputs) {
  if (NumberRoleOf(schema.name()) != NumberRole::kFills) return false;
  const c10::TensorImpl* const self = PlainTensorIn(inputs.front());
  const std::optional<int> size = schema.argumentIndexWithName("size");
  const std::optional<int> dtype = schema.argumentIndexWithName("dtype");
  std::int64_t elements = self != nullptr ? self->numel() : 1;
  if (size && inputs[*size].isIntList()) {
    elements = c10::multiply_integers(inputs[*size].toIntVector());
  }
  at::ScalarType type = self != nullptr ? self->dtype().toScalarType() : at::kLong;
  if (dtype && inputs[*dtype].isInt()) type = inputs[*dtype].toScalarType();
  return elements == 1 && c10::isIntegralType(type, /*includeBool=*/false);
}

bool ComparesIntegers(const c10::FunctionSchema& schema, c10::ArrayRef<const c10::IValue> inputs) {
  return NumberRoleOf(schema.name()) == NumberRole::kTestsEquality && inputs.front().isTensor() &&
         c10::isIntegralType(inputs.front().toTensor().scalar_type(), /*includeBool=*/false);
}

}  // namespace

HiddenNumbers::Call HiddenNumbers::Begin(const c10::FunctionSchema& schema,
                                         c10::ArrayRef<const c10::IValue> inputs,
                                         const Call& outer) {
  const NumberRole role = NumberRoleOf(schema.name());
  Call call{.hides_result = role == NumberRole::kReturnsElement};
  if (inputs.empty() || inputs.size() != schema.arguments().size()) return call;
  const std::scoped_lock lock(lock_);
  const c10::TensorImpl* const first = PlainTensorIn(inputs.front());
  if (first != nullptr) {
    call.storage = StorageWithin(*first);
    call.shift = ShiftOf(*first);
  }
  if (role == NumberRole::kTakesOffset && inputs[3].isInt()) {
    if (!outer.substitutes.empty() && outer.storage == call.storage) call.shift = outer.shift;
    if (call.shift != 0) {
      call.substitutes = {{3, std::max<std::int64_t>(inputs[3].toInt() - call.shift, 0)}};
    }
  } else if (!HideRow(role, inputs, call)) {
    HideValue(schema, inputs, call);
  }
  return call;
}

// Renumbers the index if the call takes a single row. Returns whether the operator is a select,
// slice or narrow, or the backward of one.
bool HiddenNumbers::HideRow(NumberRole role, c10::ArrayRef<const c10::IValue> inputs, Call& call) {
  using enum NumberRole;
  if (role < kSelects) return false;
  const bool is_backward = role == kSelectsBackward || role == kSlicesBackward;
  const std::size_t at = is_backward ? 3 : 2;
  if (inputs.size() <= at || !inputs[at - 1].isInt() || !inputs[at].isInt()) return true;
  const std::int64_t index = inputs[at].toInt();
  const bool has_end = role == kSlices || role == kSlicesBackward;
  const bool is_range = has_end || role == kNarrows;
  if (is_range &&
      (!inputs[at + 1].isInt() || inputs[at + 1].toInt() - 1 != (has_end ? index : 0))) {
    return true;
  }
  std::optional<std::int64_t> shown;
  if (is_backward || PlainTensorIn(inputs[0]) == nullptr) {
    // Rows cannot be renumbered here: a backward operator creates a new tensor, and a subclass
    // hides the real one. So an index that could be a token id is written as 0.
    const bool is_long =
        is_backward && inputs[1].isIntList() &&
        inputs[1].toIntVector().at(c10::maybe_wrap_dim(
            inputs[2].toInt(), std::ssize(inputs[1].toListRef()))) >= kLongDimension;
    if (index >= (is_long ? 0 : kLongDimension)) shown = 0;
  } else if (!is_range || inputs[0].toTensor().dim() > 1 ||
             private_.contains(static_cast<double>(index))) {
    // Renumber a one-element slice of a 1-D tensor only if its index is private. The slice may be a
    // parameter in a flat buffer, and renumbering would move it relative to its neighbours.
    shown = RenumberRow(inputs[0].toTensor(), inputs[1].toInt(), index, call);
  }
  if (shown) call.substitutes.emplace_back(at, *shown);
  if (shown && has_end) call.substitutes.emplace_back(at + 1, *shown + 1);
  return true;
}

std::optional<std::int64_t> HiddenNumbers::RenumberRow(const at::Tensor& tensor,
                                                       std::int64_t dimension, std::int64_t index,
                                                       Call& call) {
  if (dimension < -tensor.dim() || dimension >= tensor.dim()) return std::nullopt;
  const std::int64_t size = tensor.size(dimension);
  if (size < kLongDimension || index < 0 || index >= size) return std::nullopt;
  const Views fresh = {tensor.unsafeGetTensorImpl()->unsafe_storage().getWeakStorageImpl()};
  Views& views = views_.try_emplace(call.storage, fresh).first->second;
  Rows& rows = views.rows[{size, tensor.stride(dimension)}];
  const std::int64_t shown = rows.try_emplace(index, rows.size()).first->second;
  call.shift += (index - shown) * tensor.stride(dimension);
  return shown;
}

void HiddenNumbers::HideValue(const c10::FunctionSchema& schema,
                              c10::ArrayRef<const c10::IValue> inputs, Call& call) {
  for (std::size_t position = 0; position < inputs.size(); ++position) {
    const c10::IValue& input = inputs[position];
    if (!input.isInt() && !input.isDouble()) continue;
    const double value = input.toScalar().toDouble();
    const c10::Argument& argument = schema.arguments()[position];
    if (value <= 1 || argument.type()->kind() != c10::TypeKind::NumberType ||
        !IsOneOf(argument.name(), {"self", "s", "other", "value", "fill_value", "test_element"})) {
      continue;
    }
    if (input.isInt() && (FillsOneInteger(schema, inputs) || ComparesIntegers(schema, inputs))) {
      private_.insert(value);
    }
    if (private_.contains(value)) {
      call.substitutes.emplace_back(position, input.isInt() ? c10::IValue(1) : c10::IValue(1.0));
    }
  }
}

void HiddenNumbers::End(const Call& call, c10::ArrayRef<c10::IValue> outputs) {
  if (!call.hides_result && call.shift == 0) return;
  const std::scoped_lock lock(lock_);
  for (const c10::IValue& output : outputs) {
    if (call.hides_result && output.isInt() && output.toInt() > 1) {
      private_.insert(static_cast<double>(output.toInt()));
    }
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

bool HiddenNumbers::IsPrivate(double value) {
  const std::scoped_lock lock(lock_);
  return private_.contains(value);
}

std::int64_t HiddenNumbers::ShownOffset(const c10::TensorImpl& tensor) {
  const std::int64_t offset = tensor.storage_offset();
  if (!IsPlain(tensor)) return offset;
  const std::scoped_lock lock(lock_);
  return std::max<std::int64_t>(offset - ShiftOf(tensor), 0);
}

}  // namespace et
