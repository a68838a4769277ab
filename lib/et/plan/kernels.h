#pragma once

#include <vector>

#include "et/ops/kernel.h"
#include "et/plan/plan.h"

namespace et {

// An operator of the job, or of a compiled graph, with the kernels that do its work.
struct OperatorKernels {
  NodeIndex node = kNoNode;
  std::vector<Kernel> kernels;  // None for a view.
  bool is_fused = false;
};

// The operator at `node`, or each one of the graph that it holds. Inner calls are followed only
// where they are the work: those of a kernel differ with the machine that recorded them.
std::vector<OperatorKernels> KernelsOf(const Program& program, NodeIndex node);

// Whether any of the plan's tensors lie on one.
bool RanOnGpu(const Plan& plan);

// For each node, whether the host reads a value there that a GPU would first have to compute.
std::vector<bool> FindHostReads(const Plan& plan);

}  // namespace et
