#include "et/cost/signatures.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdint>
#include <map>
#include <set>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/ops/kernel.h"

namespace et {
namespace {

std::string LayoutText(const RecordedTensor& tensor) {
  const int innermost = InnermostDimension(tensor);
  const std::int64_t rank = std::ssize(tensor.shape());
  if (innermost == 0) return "";
  if (innermost < 0) return "{strided}";
  if (innermost == 1) return "{transposed}";
  if (rank >= 4 && innermost == rank - 2) return "{channels_last}";
  return fmt::format("{{dim={} last}}", rank - 1 - innermost);
}

std::string TensorsText(std::span<const Value> values, bool with_layouts) {
  constexpr std::size_t kLongestList = 4;
  std::vector<std::string> parts;
  for (const Value& value : values) {
    TensorList tensors = TensorsOf(value);
    std::erase_if(tensors, [](const RecordedTensor* tensor) { return !tensor->is_defined(); });
    std::map<std::string, std::int64_t> elements;
    for (const RecordedTensor* tensor : tensors) {
      const std::string dtype(Describe(tensor->dtype()).name);
      if (tensors.size() > kLongestList) {
        elements[dtype] = SaturatingAdd(elements[dtype], tensor->numel());
      } else {
        parts.push_back(fmt::format("{}[{}]{}", dtype, fmt::join(tensor->shape(), ", "),
                                    with_layouts ? LayoutText(*tensor) : ""));
      }
    }
    for (const auto& [dtype, count] : elements) {
      parts.push_back(fmt::format("{}[{} in a list of {}]", dtype, count, tensors.size()));
    }
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string FlagsText(const Node& node) {
  std::string text;
  const std::size_t count = node.schema == nullptr || node.is_added()
                                ? 0
                                : std::min(node.inputs.size(), node.schema->arguments.size());
  for (std::size_t i = 0; i < count; ++i) {
    const std::string& name = node.schema->arguments[i].name;
    const Value& value = node.inputs[i];
    if (value.boolean() == true || (name == "dropout_p" && value.number() > 0)) {
      text += ", " + name;
    } else if (value.is(Value::Kind::kString) && value.text() != "none" &&
               IsOneOf(name, {"approximate", "equation", "mode", "reduce"})) {
      text += fmt::format(", {}={}", name, value.text());
    }
  }
  return text;
}

std::string SignatureText(const Node& node, bool with_layouts, const std::string& flags) {
  const std::string results = TensorsText(node.outputs, with_layouts);
  return ValidUtf8(fmt::format("{}({}{}){}{}", node.name, TensorsText(node.inputs, with_layouts),
                               flags, results.empty() ? "" : " -> ", results));
}

}  // namespace

std::string ShapeSignature(const Node& node) { return SignatureText(node, false, ""); }

std::string WorkSignature(const Node& node, bool is_fused) {
  return SignatureText(node, true, FlagsText(node) + (is_fused ? ", fused" : ""));
}

std::string_view NameInSignature(std::string_view signature) {
  return signature.substr(0, signature.rfind('('));
}

std::string WithoutLayouts(std::string_view signature) {
  std::string text;
  bool is_inside = false;
  for (const char character : signature) {
    is_inside = is_inside || character == '{';
    if (!is_inside) text += character;
    is_inside = is_inside && character != '}';
  }
  return text;
}

std::string WithoutSizes(std::string_view signature, const std::set<std::int64_t>& sizes) {
  std::string text(NameInSignature(signature));
  for (std::size_t at = text.size(); at < signature.size();) {
    const bool may_be_size = text.ends_with('[') || text.ends_with(' ');
    const std::string_view digits =
        signature.substr(at, signature.find_first_not_of("0123456789", at) - at);
    if (const auto size = ParseInteger<std::int64_t>(digits);
        may_be_size && size && sizes.contains(*size)) {
      text += '?';
      at += digits.size();
    } else {
      text += signature[at++];
    }
  }
  return text;
}

}  // namespace et
