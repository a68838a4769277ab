#include "et/ops/rounded_floats.h"

#include <algorithm>
#include <cmath>

#include "et/base/text.h"
#include "et/ops/op_traits.h"

namespace et {

double NudgedBetween(double recorded, double a, double b) {
  constexpr double kRounding = 2e-6;  // The rounding error of the number and of its bounds.
  const double low = std::min(a, b);
  const double high = std::max(a, b);
  const double margin = std::min((high - low) / 4, kRounding / 100);
  const double nudged = std::clamp(recorded, low + margin, high - margin);
  return std::abs(nudged - recorded) <= kRounding ? nudged : recorded;
}

double Unrounded(const Node& node, std::string_view argument, double recorded, std::size_t item,
                 std::size_t items) {
  if (node.has_exact_numbers) return recorded;
  if (Contains(argument, "eps")) return AsEpsilon(recorded);
  if (const auto unround = InfoOf(node).unround) return unround(node, argument, recorded);
  const RecordedTensor* const input = TensorOfRank(node.Argument("input"), items);
  const RecordedTensor* const result =
      node.outputs.empty() ? nullptr : TensorOfRank(node.outputs.front(), items);
  if (argument != "scale_factors" || input == nullptr || result == nullptr) return recorded;
  const auto from = static_cast<double>(input->shape().last(items)[item]);
  const auto to = static_cast<double>(result->shape().last(items)[item]);
  return from == 0 || std::floor(from * recorded) == to
             ? recorded
             : NudgedBetween(recorded, to / from, (to + 1) / from);
}

}  // namespace et
