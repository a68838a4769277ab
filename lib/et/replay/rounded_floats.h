#ifndef ET_REPLAY_ROUNDED_FLOATS_H_
#define ET_REPLAY_ROUNDED_FLOATS_H_

#include <cstddef>
#include <string_view>

#include "et/trace/trace.h"

namespace et {

// A trace keeps six decimals of a float. Where that is too few, this gives a number which rounds to
// `recorded` and does what the job's did: a guard against dividing by zero, or a step or scale that
// gives the recorded shape. `item` of `items` is the number's place in its argument's list.
double Unrounded(const Node& node, std::string_view argument, double recorded, std::size_t item = 0,
                 std::size_t items = 1);

}  // namespace et

#endif  // ET_REPLAY_ROUNDED_FLOATS_H_
