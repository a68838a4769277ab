#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "et/plan/plan.h"

namespace et {

// An operator's name with the shapes, strides and dtypes of its tensors and its other arguments.
std::string SignatureOf(const Node& node);

// From a compute-only plan, one that runs each signature not yet in `seen` once, on inputs of its
// own, and adds it there. Repeats become "not selected".
Plan ProbePlan(Plan plan, std::unordered_set<std::string>& seen);

// A plan that issues `comms` in place of the calls marked in `kept`. The other calls become
// "skipped". Only in a comm-only plan may their sizes have changed.
Plan ShrunkPlan(Plan plan, const CallLog& comms, const std::vector<bool>& kept);

}  // namespace et
