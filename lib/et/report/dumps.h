#pragma once

#include <string>

#include "et/plan/plan.h"
#include "et/trace/trace.h"

namespace et {

// Every node, indented as it really nested.
std::string NodesText(const Program& program);

// The steps in order. A value is written %3, and is declared with its storage, as in
// %3=float32[4]@2, where a step returns it or it has to be supplied.
std::string PlanText(const Plan& plan);

}  // namespace et
