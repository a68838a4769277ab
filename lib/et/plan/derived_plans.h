#pragma once

#include <string>
#include <unordered_set>
#include <vector>

#include "et/plan/plan.h"

namespace et {

// Reduces a compute-only plan to one step for each operator signature that is not in `seen`, and
// adds those signatures to `seen`. Each step gets inputs of its own. Repeats become "not selected".
Plan ProbePlan(Plan plan, std::unordered_set<std::string>& seen);

// A plan that issues `comms` in place of the calls marked in `kept`. The other calls become
// "skipped". The sizes in `comms` may differ from the original ones only in a comm-only plan.
Plan ShrunkPlan(Plan plan, const CallLog& comms, const std::vector<bool>& kept);

}  // namespace et
