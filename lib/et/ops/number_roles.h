#pragma once

#include <cstdint>
#include <string_view>

namespace et {

// The ways in which a scalar argument or result can leak a value of the job's data into a trace.
enum class NumberRole : std::uint8_t {
  kNone,
  kReturnsElement,
  kFills,
  kTestsEquality,
  kTakesOffset,
  // From here on, operators take a dimension and then the index of the first row to select.
  kSelects,
  kSlices,
  kNarrows,
  kSelectsBackward,
  kSlicesBackward,
};

NumberRole NumberRoleOf(std::string_view op);

}  // namespace et
