#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "et/trace/trace.h"

namespace et {

// A trace keeps six decimals of a float. Where that is too few, this gives a number which rounds to
// `recorded` and does what the job's did: a guard against dividing by zero, or a step or scale that
// gives the recorded shape. `item` of `items` is the number's place in its argument's list.
double Unrounded(const Node& node, std::string_view argument, double recorded, std::size_t item = 0,
                 std::size_t items = 1);

// An operator may refuse a 0 or a 1 that was only near it in the job.
enum class Rounding : std::uint8_t { kAsRecorded, kUndone };
inline double Inexact(double recorded) {
  return recorded == 1 ? 1 - 2e-7 : recorded + (recorded == 0 ? 2e-7 : 0);
}

// For a number that guards against dividing by zero, and so was not 0.
inline double AsEpsilon(double recorded) { return recorded == 0 ? 1e-8 : recorded; }

// The nearest number between `a` and `b`, unless rounding cannot explain the difference.
double NudgedBetween(double recorded, double a, double b);

}  // namespace et
