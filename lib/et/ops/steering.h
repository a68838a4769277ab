#pragma once

#include <string_view>

#include "et/trace/dtype.h"

namespace et {

// Whether the values of this argument decide how much work an operator does. The recorder saves
// those, so indices are not among them: they may be the user's tokens.
bool SteersWork(std::string_view op, std::string_view argument, DType dtype);

}  // namespace et
