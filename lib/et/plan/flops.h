#ifndef ET_PLAN_FLOPS_H_
#define ET_PLAN_FLOPS_H_

#include <cstdint>
#include <optional>

#include "et/program/rank_program.h"

namespace et {

// The share of a product's multiply-adds that its sparse factors leave. Empty if it has none. A
// factor whose entries the trace does not show has no entries.
std::optional<double> SparseShareOf(const RankProgram& program, NodeIndex node);

// The floating-point operations of the matrix products, convolutions, recurrent layers and
// attention in or below `node`, at two for each multiply-add. Element-wise work is not counted.
std::int64_t CountFlops(const RankProgram& program, NodeIndex node);

}  // namespace et

#endif  // ET_PLAN_FLOPS_H_
