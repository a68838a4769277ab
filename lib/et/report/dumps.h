#pragma once

#include <string>

#include "et/plan/plan.h"

namespace et {

// Every node, indented by its depth in the call tree.
std::string NodesText(const Program& program);

// The plan's steps in order. A value is written as %3. Its first mention also gives its type and
// storage, as in %3=float32[4]@2.
std::string PlanText(const Plan& plan);

}  // namespace et
