#pragma once

#include <memory>
#include <span>
#include <vector>

#include "et/program/program.h"
#include "et/replay/operators.h"

namespace et {

// Runs the operators of a graph one by one. The error says why one of them cannot run here.
Result<std::unique_ptr<BoundOperator>> BindGraph(const Program& program, NodeIndex graph,
                                                 const Device& device);

}  // namespace et
