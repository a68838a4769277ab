#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "et/ops/kernel.h"
#include "et/plan/plan.h"
#include "et/program/program.h"

namespace et {

// Returns the fraction of a dense matmul's multiply-adds that is needed with `node`'s sparse
// operands. Empty if no operand is sparse; 0 if the trace shows no sparse operand's nnz.
std::optional<double> SparseShareOf(const Program& program, NodeIndex node);

// The floating-point operations of the matrix products, convolutions, recurrent layers and
// attention in or below `node`, at two for each multiply-add. Element-wise work is not counted.
std::int64_t CountFlops(const Program& program, NodeIndex node);

// An operator of the job, or of a compiled graph, with the kernels that do its work.
struct OperatorKernels {
  NodeIndex node = kNoNode;
  std::vector<Kernel> kernels;  // None for a view.
  bool is_fused = false;
};

// Lists the kernels of the operator at `node`, or of each operator in its graph. Inner calls count
// only if they do the operator's work, as mere helper calls vary with the recording machine.
std::vector<OperatorKernels> KernelsOf(const Program& program, NodeIndex node);

// Whether any of the plan's tensors was on a GPU.
bool RanOnGpu(const Plan& plan);

// For each node, whether it reads a tensor's value on the host, which on a GPU forces a sync.
std::vector<bool> FindHostReads(const Plan& plan);

}  // namespace et
