#pragma once

#include <cstdint>
#include <string_view>

namespace et {

// The ways in which an operator can show a value of the job's data as a plain number.
enum class NumberRole : std::uint8_t {
  kNone,
  kReturnsElement,
  kFills,
  kTestsEquality,
  kTakesOffset,
  kSelects,  // These five take rows, and have the first one's index after the dimension.
  kSlices,
  kNarrows,
  kSelectsBackward,
  kSlicesBackward,
};

NumberRole NumberRoleOf(std::string_view op);

}  // namespace et
