#pragma once

#include <memory>

#include "et/replay/operators.h"

namespace et {

// The CPU's attention broadcasts its mask and lets query heads share a key head. CUDA's efficient
// attention does neither, so this gives `kernel` the tensors of `node`, a forward or a backward
// call recorded on the CPU, in the form that it takes.
std::unique_ptr<BoundOperator> FitToEfficientAttention(const Node& node,
                                                       std::unique_ptr<BoundOperator> kernel);

}  // namespace et
