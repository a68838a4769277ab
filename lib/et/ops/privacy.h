#pragma once

#include <cstdint>
#include <string_view>

#include "et/trace/dtype.h"

namespace et {

// The ways in which a scalar argument or result can leak a value of the job's data into a trace.
enum class NumberRole : std::uint8_t {
  kHarmless,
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

// Whether `text` is a string option of one of PyTorch's operators, such as "tanh".
bool IsOptionWord(std::string_view text);

// Whether a string argument can be recorded without leaking user data: an option, an einsum
// equation, or a process group name that PyTorch generated.
bool IsPublicText(std::string_view op, std::string_view argument, std::string_view text);

// Whether the values of this tensor argument decide how much work an operator does. The recorder
// saves such values, so indices are excluded: they may be the user's tokens.
bool SteersWork(std::string_view op, std::string_view argument, DType dtype);

}  // namespace et
