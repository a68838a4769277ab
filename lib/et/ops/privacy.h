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
  // Roles from kSelects on take a dimension, then a start index. Code compares against kSelects.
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

// Whether this tensor argument's values decide how much work the operator does, so that the
// recorder should save them. False for indices, which may be the user's tokens.
bool SteersWork(std::string_view op, std::string_view argument, DType dtype);

}  // namespace et
