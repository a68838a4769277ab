#pragma once

#include <memory>
#include <string>

#include "et/program/program.h"
#include "et/replay/operators.h"

namespace et {

// One of the operators of ops/added_ops.h. `caveat` is set if it does not run the way it ran in the
// job.
struct AddedOperator : BoundOperator {
  std::string Caveat() const override { return caveat; }

  std::string caveat;
};

// Runs the operators of a graph one by one. The error says why one of them cannot run here.
Result<std::unique_ptr<AddedOperator>> BindGraph(const Program& program, NodeIndex graph,
                                                 const Device& device);

}  // namespace et
