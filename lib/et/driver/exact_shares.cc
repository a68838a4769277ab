#include "et/driver/verify_collectives.h"

#include <algorithm>
#include <cmath>

#include "et/base/numbers.h"

namespace et {
namespace {

double Combine(Reduction reduction, double a, double b) {
  const auto bits = [](double value) { return static_cast<std::int64_t>(value); };
  switch (reduction) {
    case Reduction::kProduct:
      return a * b;
    case Reduction::kMin:
      return std::min(a, b);
    case Reduction::kMax:
      return std::max(a, b);
    // NOLINTBEGIN(*-signed-bitwise): the elements are signed integers.
    case Reduction::kBitAnd:
      return static_cast<double>(bits(a) & bits(b));
    case Reduction::kBitOr:
      return static_cast<double>(bits(a) | bits(b));
    case Reduction::kBitXor:
      return static_cast<double>(bits(a) ^ bits(b));
    // NOLINTEND(*-signed-bitwise)
    default:
      return a + b;
  }
}

}  // namespace

ExactShares::ExactShares(int members, std::int64_t elements, DType dtype)
    : members_(members), dtype_(dtype) {
  const bool is_byte = Describe(dtype).item_size == 1;
  const std::int64_t most_members_per_element = is_byte ? 2 : 4;
  const std::int64_t wanted = (members + most_members_per_element - 1) / most_members_per_element;
  stride_ = std::clamp<std::int64_t>(elements, 1, wanted);
  // A short tensor forces a smaller stride, so more members add to an element. Each then adds 1.
  largest_share_ = stride_ == wanted ? 3 : 1;
}

double ExactShares::Share(int member, int receiver, std::int64_t element) const {
  if (member % stride_ != (element + receiver) % stride_) return 0;
  return static_cast<double>(1 + (HashOf(member, receiver, element % period()) % largest_share_));
}

Expectation ExactShares::Expect(Reduction reduction, int receiver, std::int64_t element) const {
  std::vector<double> operands;
  for (std::int64_t member = (element + receiver) % stride_; member < members_; member += stride_) {
    operands.push_back(Share(static_cast<int>(member), receiver, element));
  }
  Expectation expected = ExpectedResult(reduction, Describe(dtype_), operands, members_);
  // A floating-point dtype represents every integer up to 2 / epsilon, so such a sum is exact.
  if (reduction == Reduction::kSum && expected.value * Describe(dtype_).epsilon <= 2) {
    expected.tolerance = 0;
  }
  return expected;
}

Expectation ExpectedResult(Reduction reduction, const DTypeInfo& dtype,
                           std::span<const double> operands, int members) {
  double value = operands.front();
  double magnitude = std::abs(value);
  for (const double operand : operands.subspan(1)) {
    value = Combine(reduction, value, operand);
    magnitude = reduction == Reduction::kProduct ? std::abs(value) : magnitude + std::abs(operand);
  }
  const double epsilon = std::max(dtype.epsilon, 0x1p-52);
  if (reduction == Reduction::kAvg) {
    value /= members;
    magnitude /= members;
  }
  // Adding a zero causes no rounding. Near zero, float16 and float8 are subnormal, and round to a
  // fixed step.
  const auto roundings =
      static_cast<double>(std::ssize(operands) - std::ranges::count(operands, 0.0) + 1);
  const bool has_wide_range = dtype.item_size > 2 || dtype.dtype == DType::kBFloat16;
  const double least_normal = dtype.item_size == 1 ? 0x1p-6 : 0x1p-14;
  return {value, roundings * ((epsilon * magnitude) +
                              (has_wide_range ? 0x1p-126 : dtype.epsilon * least_normal))};
}

}  // namespace et
