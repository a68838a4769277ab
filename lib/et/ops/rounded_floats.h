#pragma once

#include <cstddef>
#include <cstdint>
#include <string_view>

#include "et/trace/trace.h"

namespace et {

// A trace keeps six decimals of a float, which can turn an epsilon into 0, or change the shape that
// a step or scale factor gives. Returns a number close to `recorded` that behaves as the job's did.
// For a list argument, `item` is the number's index and `items` is the list's length.
double Unrounded(const Node& node, std::string_view argument, double recorded, std::size_t item = 0,
                 std::size_t items = 1);

// An operator may reject an exact 0 or 1 where the job's value was only close to it. Under kUndone,
// Inexact moves such a value just inside (0, 1).
enum class Rounding : std::uint8_t { kAsRecorded, kUndone };
inline double Inexact(double recorded) {
  return recorded == 1 ? 1 - 2e-7 : recorded + (recorded == 0 ? 2e-7 : 0);
}

// An epsilon that was recorded as 0 is assumed to have been rounded.
inline double AsEpsilon(double recorded) { return recorded == 0 ? 1e-8 : recorded; }

// Moves `recorded` to just inside the range from `a` to `b`. Returns it unchanged if it would have
// to move further than rounding can explain.
double NudgedBetween(double recorded, double a, double b);

}  // namespace et
