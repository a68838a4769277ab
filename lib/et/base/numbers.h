#pragma once

#include <cstdint>
#include <limits>
#include <span>

namespace et {

// Sizes come from untrusted files, so arithmetic on them returns this value instead of overflowing.
// Every limit is far below it.
inline constexpr std::int64_t kSaturated = std::numeric_limits<std::int64_t>::max();

inline std::int64_t SaturatingAdd(std::int64_t a, std::int64_t b) {
  std::int64_t sum = 0;
  return __builtin_add_overflow(a, b, &sum) ? kSaturated : sum;
}

inline std::int64_t SaturatingMultiply(std::int64_t a, std::int64_t b) {
  std::int64_t product = 0;
  return __builtin_mul_overflow(a, b, &product) ? kSaturated : product;
}

inline std::int64_t Sum(std::span<const std::int64_t> numbers) {
  std::int64_t sum = 0;
  for (const std::int64_t number : numbers) sum = SaturatingAdd(sum, number);
  return sum;
}

inline std::int64_t Product(std::span<const std::int64_t> numbers) {
  std::int64_t product = 1;
  for (const std::int64_t number : numbers) product = SaturatingMultiply(product, number);
  return product;
}

// Combines `value` into a running hash. The result is the same on every machine, so it also serves
// to generate data from a seed.
inline std::uint64_t Mix(std::uint64_t hash, std::uint64_t value) {
  std::uint64_t bits = (hash * 0x9e3779b97f4a7c15U) + value + 1;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  bits = (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
  return bits ^ (bits >> 31U);
}

template <typename... Integers>
std::uint64_t HashOf(Integers... values) {
  std::uint64_t hash = 0;
  ((hash = Mix(hash, static_cast<std::uint64_t>(values))), ...);
  return hash;
}

}  // namespace et
