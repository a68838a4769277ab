#include "et/trace/value.h"

#include <fmt/format.h>

#include <algorithm>

#include "et/base/text.h"

namespace et {
namespace {

// Formats a double so that it never looks like an integer. fmt's "{:#}" gives "1.0" or "1.",
// depending on the version of fmt.
std::string DoubleText(double number) {
  std::string text = fmt::format("{}", number);
  if (text.find_first_not_of("-0123456789") == std::string::npos) text += ".0";
  return text;
}

}  // namespace

std::vector<std::int64_t> TensorLayout::StridesOrContiguous() const {
  if (strides) return *strides;
  std::vector<std::int64_t> contiguous(shape.size(), 1);
  for (std::size_t i = shape.size(); i-- > 1;) {
    contiguous[i - 1] = SaturatingMultiply(contiguous[i], std::max<std::int64_t>(shape[i], 1));
  }
  return contiguous;
}

std::int64_t TensorLayout::Span() const {
  const std::int64_t count = Product(shape);
  if (count <= 0 || !strides) return std::max<std::int64_t>(count, 0);
  std::int64_t span = 1;
  for (std::size_t i = 0; i < shape.size(); ++i) {
    span = SaturatingAdd(span, SaturatingMultiply(SaturatingAdd(shape[i], -1), (*strides)[i]));
  }
  return span;
}

std::int64_t RecordedTensor::EndByte() const {
  return SaturatingMultiply(SaturatingAdd(offset, layout->Span()), layout->item_size);
}

std::optional<double> Value::number() const {
  if (is(Kind::kInt)) return static_cast<double>(data_.integer);
  return is(Kind::kDouble) ? std::optional(data_.real) : std::nullopt;
}

std::vector<std::int64_t> Value::integers() const {
  std::vector<std::int64_t> numbers;
  for (const Value& item : items()) {
    if (const auto number = item.integer()) numbers.push_back(*number);
  }
  return numbers;
}

TensorList TensorsOf(std::span<const Value> values) {
  TensorList tensors;
  ForEachTensor(values, [&](const RecordedTensor& tensor) { tensors.push_back(&tensor); });
  return tensors;
}

std::string ToText(const RecordedTensor& tensor) {
  if (!tensor.is_defined()) return "undefined";
  return fmt::format("{}{}{}", tensor.is_sparse() ? "sparse " : "", Describe(tensor.dtype()).name,
                     FormatList(tensor.shape()));
}

std::string ToText(const Value& value) {
  if (const auto flag = value.boolean()) return *flag ? "true" : "false";
  if (const auto integer = value.integer()) return std::to_string(*integer);
  if (const auto number = value.number()) return DoubleText(*number);
  if (const RecordedTensor* tensor = value.tensor()) return ToText(*tensor);
  if (value.is(Value::Kind::kList)) return "[" + ToText(value.items()) + "]";
  if (value.is(Value::Kind::kOpaque)) return fmt::format("<{}>", value.text());
  if (value.is(Value::Kind::kNone)) return "None";
  return fmt::format("\"{}\"", Printable(value.text()));
}

std::string ToText(std::span<const Value> values) {
  std::string text;
  for (const Value& value : values) text += (text.empty() ? "" : ", ") + ToText(value);
  return text;
}

}  // namespace et
