#ifndef ET_PLAN_OPERATOR_NEEDS_H_
#define ET_PLAN_OPERATOR_NEEDS_H_

#include <vector>

#include "et/plan/data_need.h"
#include "et/trace/trace.h"

namespace et {

// What an operator asks of its inputs' values, given its recorded arguments and results.
std::vector<InputNeed> NeedsOf(const Node& node);

}  // namespace et

#endif  // ET_PLAN_OPERATOR_NEEDS_H_
