#pragma once

#include <memory>

#include "et/replay/operators.h"

namespace et {

// Adapts a forward or backward attention call that was recorded on the CPU to `kernel`, CUDA's
// efficient attention. The CPU's kernel broadcasts its mask and lets query heads share a key head.
// CUDA's does neither, so the inputs are expanded for it.
std::unique_ptr<BoundOperator> FitToEfficientAttention(const Node& node,
                                                       std::unique_ptr<BoundOperator> kernel);

}  // namespace et
