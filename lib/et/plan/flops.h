#pragma once

#include <cstdint>
#include <optional>

#include "et/program/program.h"

namespace et {

// The share of a product's multiply-adds that its sparse factors leave. Empty if it has none. A
// factor whose entries the trace does not show has no entries.
std::optional<double> SparseShareOf(const Program& program, NodeIndex node);

// The floating-point operations of the matrix products, convolutions, recurrent layers and
// attention in or below `node`, at two for each multiply-add. Element-wise work is not counted.
std::int64_t CountFlops(const Program& program, NodeIndex node);

}  // namespace et
