#include "et/replay/rounded_floats.h"

#include <algorithm>
#include <cmath>

#include "et/base/text.h"

namespace et {
namespace {

bool IsEpsilon(const Node& node, std::string_view argument) {
  if (Contains(argument, "eps")) return true;
  if (argument == "min") return node.name.starts_with("aten::clamp");
  return IsOneOf(argument, {"other", "scalar"}) &&
         IsOneOf(node.name,
                 {"aten::add", "aten::add_", "aten::_foreach_add", "aten::_foreach_add_",
                  "aten::_foreach_div", "aten::_foreach_div_", "aten::_foreach_clamp_min_"});
}

// The nearest number between `a` and `b`, unless rounding cannot explain the difference.
double NudgedBetween(double recorded, double a, double b) {
  constexpr double kRounding = 2e-6;  // Of the number, and of those that bound it.
  const double low = std::min(a, b);
  const double high = std::max(a, b);
  const double margin = std::min((high - low) / 4, kRounding / 100);
  const double nudged = std::clamp(recorded, low + margin, high - margin);
  return std::abs(nudged - recorded) <= kRounding ? nudged : recorded;
}

double StepOfRange(const Node& node, double step, std::int64_t length) {
  const double span =
      node.Argument("end").number().value_or(0) - node.Argument("start").number().value_or(0);
  const auto count = static_cast<double>(length);
  if (length == 0 || !std::isnormal(span) || std::ceil(span / step) == count) return step;
  return NudgedBetween(step, span / count, span / std::max(count - 1, 0.5));
}

double ScaleOfSide(double scale, double from, double to) {
  return from == 0 || std::floor(from * scale) == to
             ? scale
             : NudgedBetween(scale, to / from, (to + 1) / from);
}

}  // namespace

double Unrounded(const Node& node, std::string_view argument, double recorded, std::size_t item,
                 std::size_t items) {
  if (recorded == 0 && IsEpsilon(node, argument)) return 1e-8;
  const RecordedTensor* const result =
      node.outputs.empty() ? nullptr : node.outputs.front().tensor();
  if (result == nullptr) return recorded;
  if (node.name == "aten::arange" && argument == "step") {
    return StepOfRange(node, recorded, result->numel());
  }
  const RecordedTensor* const input = node.Argument("input").tensor();
  if (argument != "scale_factors" || input == nullptr || input->shape().size() < items ||
      result->shape().size() < items) {
    return recorded;
  }
  return ScaleOfSide(recorded, static_cast<double>(input->shape().last(items)[item]),
                     static_cast<double>(result->shape().last(items)[item]));
}

}  // namespace et
