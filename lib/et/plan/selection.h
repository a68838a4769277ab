#ifndef ET_PLAN_SELECTION_H_
#define ET_PLAN_SELECTION_H_

#include <cstdint>
#include <optional>
#include <vector>

#include "et/base/result.h"
#include "et/plan/options.h"
#include "et/trace/call_tree.h"
#include "et/trace/trace.h"

namespace et {

// A ProfilerStep#N range: the nodes of all threads from `begin` up to, not including, `end`.
struct ProfilerStep {
  std::int64_t number = 0;
  NodeIndex begin = 0;
  NodeIndex end = 0;
  std::int64_t operators = 0;  // At any depth.
};

std::vector<ProfilerStep> FindSteps(const Trace& trace, const CallTree& tree);

struct Selection {
  std::vector<bool> contains;        // For each node.
  std::optional<std::int64_t> step;  // Empty if all steps are selected, or there are none.
};

// Fails if the step or subgraph asked for is not in the trace.
Result<Selection> Select(const Trace& trace, const CallTree& tree, const PlanOptions& options);

}  // namespace et

#endif  // ET_PLAN_SELECTION_H_
