#pragma once

#include <cstdint>
#include <set>
#include <string>
#include <string_view>

#include "et/trace/trace.h"

namespace et {

// Baselines store these texts, so they borrow no wording that is free to change.

// "aten::relu(float32[6, 16]) -> float32[6, 16]". Other arguments are left out, since seeds and
// step sizes differ between recordings.
std::string ShapeSignature(const Node& node);

// The same with each unusual layout, as in "float32[16, 6]{transposed}", and the flags that are
// set. All that chooses a kernel stands in braces, as "{dilation=2x2}" and `switches` do.
std::string WorkSignature(const Node& node, bool is_fused, std::string_view switches);

std::string_view NameInSignature(std::string_view signature);
// Without all that stands in braces.
std::string WithoutLayouts(std::string_view signature);
// With a question mark for each of these sizes.
std::string WithoutSizes(std::string_view signature, const std::set<std::int64_t>& sizes);

}  // namespace et
