#pragma once

#include <cstdint>
#include <optional>

#include "et/program/program.h"

namespace et {

// The share of a matrix product's multiply-adds that remains given its sparse operands. Empty if no
// operand is sparse, and 0 if the trace shows the number of entries for none of them.
std::optional<double> SparseShareOf(const Program& program, NodeIndex node);

// The floating-point operations of the matrix products, convolutions, recurrent layers and
// attention in or below `node`, at two for each multiply-add. Element-wise work is not counted.
std::int64_t CountFlops(const Program& program, NodeIndex node);

}  // namespace et
