#pragma once

#include <string_view>

#include "et/trace/dtype.h"

namespace et {

// Whether the values of this tensor argument decide how much work an operator does. The recorder
// saves such values, so indices are excluded: they may be the user's tokens.
bool SteersWork(std::string_view op, std::string_view argument, DType dtype);

}  // namespace et
