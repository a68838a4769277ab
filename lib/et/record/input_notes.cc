#include "et/record/operator_notes.h"

#include <ATen/core/function_schema.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <vector>

#include "et/ops/privacy.h"
#include "et/record/tensor_access.h"

namespace et {
namespace {

// The largest tensors whose values are saved. "Steering" tensors decide how much work an operator
// does. Other integer tensors are saved only with --save-integers.
constexpr std::int64_t kMaxSteeringElements = 4096;
constexpr std::int64_t kMaxIntegerElements = 1 << 20;

// Builds a JSON object whose keys are the positions of arguments or tensors.
class ByPosition {
 public:
  template <typename... Arguments>
  void Add(std::size_t position, fmt::format_string<Arguments...> form, Arguments&&... arguments) {
    members_ += fmt::format(R"({}"{}":)", members_.empty() ? "" : ",", position);
    members_ += fmt::format(form, std::forward<Arguments>(arguments)...);
  }

  std::string As(std::string_view name) const {
    return members_.empty() ? "" : fmt::format(R"(,"{}":{{{}}})", name, members_);
  }

 private:
  std::string members_;
};

// Whether this is a float that changes when rounded to six decimals, as the trace rounds it.
bool IsRounded(const c10::IValue& value) {
  return value.isDouble() && std::isfinite(value.toDouble()) &&
         std::round(value.toDouble() * 1e6) / 1e6 != value.toDouble();
}

bool IsReadable(const at::Tensor& tensor) {
  const c10::TensorImpl& inner = *tensor.unsafeGetTensorImpl();
  return IsPlain(inner) && HoldsData(StorageWithin(inner)) && inner.is_contiguous();
}

// Copies the tensor's values as int64, unseen by the job and by the trace.
std::vector<std::int64_t> ReadIntegers(const at::Tensor& tensor) {
  const PlainCalls plain;
  const at::Tensor copy = tensor.to(at::kCPU, at::kLong);
  const auto* const first = copy.const_data_ptr<std::int64_t>();
  return {first, first + copy.numel()};
}

class InputReader {
 public:
  InputReader(const at::RecordFunction& call, HiddenNumbers* hidden, JobHost& host)
      : call_(call), hidden_(hidden), host_(host) {}

  std::string Read() && {
    for (const c10::IValue& input : InputsOfCall(call_)) {
      if (IsRounded(input)) {
        floats_.Add(argument_, "[{}]", input.toDouble());
      } else if (input.isDoubleList() && std::ranges::any_of(input.toListRef(), IsRounded)) {
        floats_.Add(argument_, "[{}]", fmt::join(input.toDoubleVector(), ","));
      }
      ForEachTensorIn(input, [&](const at::Tensor& tensor) { AddTensor(tensor, tensors_++); });
      ++argument_;
    }
    const std::string members = floats_.As("floats") + numbers_.As("numbers") +
                                steering_.As("steering") + integers_.As("integers");
    return members.empty() ? "" : fmt::format(R"({{"inputs":{}{}}})", call_.handle(), members);
  }

 private:
  void AddTensor(const at::Tensor& tensor, std::size_t position) {
    if (!tensor.defined() || !IsReadable(tensor)) return;
    const at::ScalarType type = tensor.scalar_type();
    if (tensor.unsafeGetTensorImpl()->is_wrapped_number()) return AddNumber(tensor, position);
    const bool is_integral = c10::isIntegralType(type, /*includeBool=*/true);
    const bool may_be_flag = type == at::kFloat && tensor.numel() == 1;
    const bool saves_integers = hidden_ == nullptr;
    if ((!is_integral && !may_be_flag) ||
        tensor.numel() > (saves_integers ? kMaxIntegerElements : kMaxSteeringElements)) {
      return;
    }
    if (!schema_) schema_ = call_.operator_schema();
    if (!schema_ || argument_ >= schema_->arguments().size()) return;
    const c10::Argument& argument = schema_->arguments()[argument_];
    const bool steers = SteersWork(call_.name(), argument.name(), static_cast<DType>(type));
    const bool is_asked_for = saves_integers && is_integral && argument.alias_info() == nullptr;
    if ((!steers && !is_asked_for) || (!tensor.is_cpu() && host_.IsCapturingGraph())) return;
    (steers ? steering_ : integers_).Add(position, "[{}]", fmt::join(ReadIntegers(tensor), ","));
  }

  void AddNumber(const at::Tensor& tensor, std::size_t position) {
    if (!tensor.is_cpu()) return;
    if (tensor.scalar_type() == at::kLong) {
      integers_.Add(position, "[{}]", Shown(*tensor.const_data_ptr<std::int64_t>()));
    } else if (tensor.scalar_type() == at::kDouble &&
               std::isfinite(*tensor.const_data_ptr<double>())) {
      numbers_.Add(position, "{}", Shown(*tensor.const_data_ptr<double>()));
    }
  }

  template <typename Number>
  Number Shown(Number value) const {
    return hidden_ != nullptr && hidden_->IsPrivate(static_cast<double>(value)) ? 1 : value;
  }

  const at::RecordFunction& call_;
  HiddenNumbers* hidden_;
  JobHost& host_;
  std::optional<c10::FunctionSchema> schema_;  // Fetched lazily, because fetching copies it.
  std::size_t argument_ = 0;
  std::size_t tensors_ = 0;
  ByPosition floats_;
  ByPosition numbers_;
  ByPosition steering_;
  ByPosition integers_;
};

}  // namespace

c10::ArrayRef<const c10::IValue> InputsOfCall(const at::RecordFunction& call) {
  const c10::ArrayRef<const c10::IValue> stack = call.inputs();
  return stack.slice(stack.size() - std::min(call.num_inputs(), stack.size()));
}

std::string InputsRecord(const at::RecordFunction& call, HiddenNumbers* hidden, JobHost& host) {
  return InputReader(call, hidden, host).Read();
}

}  // namespace et
