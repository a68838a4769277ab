#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "et/base/result.h"
#include "et/plan/options.h"
#include "et/program/program.h"

namespace et {

struct Selection {
  std::vector<bool> contains;        // For each node.
  std::optional<std::int64_t> step;  // Empty if all steps are selected, or there are none.
};

// Fails if the step or subgraph asked for is not in the trace.
Result<Selection> Select(const Program& program, const PlanOptions& options);

}  // namespace et
