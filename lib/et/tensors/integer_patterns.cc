#include "et/tensors/generator.h"

#include <algorithm>
#include <functional>
#include <set>

#include "et/base/numbers.h"

namespace et {
namespace {

using enum DataNeed::Pattern;
using Numbers = std::vector<std::int64_t>;

std::int64_t Draw(std::uint64_t seed, std::size_t index, Bounds bounds) {
  const std::uint64_t width =
      static_cast<std::uint64_t>(bounds.max) - static_cast<std::uint64_t>(bounds.min) + 1;
  const std::uint64_t bits = Mix(seed, index);
  return static_cast<std::int64_t>(static_cast<std::uint64_t>(bounds.min) +
                                   (width == 0 ? bits : bits % width));
}

// std::shuffle is not used, because its results differ between standard libraries.
void Shuffle(Numbers& numbers, std::uint64_t seed) {
  for (std::size_t i = numbers.size(); i > 1; --i) {
    std::swap(numbers[i - 1], numbers[Mix(seed, i) % i]);
  }
}

// Splits `total` into nearly equal shares, the larger ones first.
void Spread(std::span<std::int64_t> shares, std::int64_t total) {
  for (std::int64_t i = 0; i < std::ssize(shares); ++i) {
    shares[i] = (total / std::ssize(shares)) + (i < total % std::ssize(shares) ? 1 : 0);
  }
}

std::int64_t CountRuns(std::span<const std::int64_t> numbers) {
  std::int64_t runs = 0;
  for (std::size_t i = 0; i < numbers.size(); ++i) {
    runs += i == 0 || numbers[i] != numbers[i - 1] ? 1 : 0;
  }
  return runs;
}

}  // namespace

Numbers GenerateIntegers(std::int64_t count, const DataNeed& need, std::uint64_t seed) {
  Numbers numbers(count, 1);
  if (count == 0) return numbers;
  Bounds bounds = need.bounds.value_or(Bounds{1, 1});
  if (bounds.max >= 0 && bounds.min < 0) {
    bounds.min = 0;  // Negative indices are valid, but jobs do not use them.
  }
  const std::int64_t wanted = std::clamp<std::int64_t>(need.count, 0, count);
  const std::int64_t lowest = need.bounds ? bounds.min : 0;
  for (std::int64_t i = 0; i < count; ++i) {
    switch (need.pattern) {
      case kOffsets:
      case kOffsetsToEnd:
        numbers[i] = SaturatingMultiply(i, bounds.max) /
                     std::max<std::int64_t>(need.pattern == kOffsets ? count : count - 1, 1);
        break;
      case kNonZeroCount:
        numbers[i] = i < wanted ? 1 : 0;
        break;
      case kDistinctCount:
      case kRunCount:
        numbers[i] = SaturatingAdd(lowest, SaturatingMultiply(i, wanted) / count);
        break;
      default:
        numbers[i] = Draw(seed, i, bounds);
    }
  }
  if (need.pattern == kNonZeroCount || need.pattern == kDistinctCount) Shuffle(numbers, seed);
  if (need.pattern == kSum) Spread(numbers, need.count);
  if (need.pattern == kReachesMax || need.pattern == kDescendingSum) numbers.front() = bounds.max;
  if (need.pattern == kDescendingSum) {
    Spread(std::span(numbers).subspan(1), need.count - bounds.max);
  }
  return numbers;
}

bool IntegersSatisfy(std::span<const std::int64_t> numbers, const DataNeed& need) {
  if (numbers.empty()) return true;
  if (need.values.size() == numbers.size()) return std::ranges::equal(numbers, need.values);
  const auto is_valid = [&](std::int64_t number) {
    return !need.bounds || (number >= need.bounds->min && number <= need.bounds->max) ||
           number == need.also_valid;
  };
  if (!std::ranges::all_of(numbers, is_valid)) return false;
  const bool reaches_max = need.bounds && std::ranges::max(numbers) == need.bounds->max;
  switch (need.pattern) {
    case kOffsets:
    case kOffsetsToEnd:
      return numbers.front() == 0 && std::ranges::is_sorted(numbers) &&
             (need.pattern == kOffsets || reaches_max);
    case kReachesMax:
      return reaches_max;
    case kNonZeroCount:
      return std::ssize(numbers) - std::ranges::count(numbers, 0) == need.count;
    case kDistinctCount:
      return std::ssize(std::set(numbers.begin(), numbers.end())) == need.count;
    case kRunCount:
      return CountRuns(numbers) == need.count;
    case kSum:
      return std::ranges::min(numbers) >= 0 && Sum(numbers) == need.count;
    case kDescendingSum:
      return reaches_max && std::ranges::is_sorted(numbers, std::greater()) &&
             Sum(numbers) == need.count;
    default:
      return true;
  }
}

}  // namespace et
