#pragma once

#include "et/plan/plan.h"

namespace et {

// Calls `visit(value, writes)` for each value whose elements a step reads or writes. A collective's
// outputs are included, but an operator's are not.
template <typename Visitor>
void ForEachTouch(const Step& step, const Visitor& visit) {
  for (std::size_t i = 0; i < step.accesses.size(); ++i) {
    if (step.inputs[i] != kNone && step.accesses[i] != Access::kNone) {
      visit(step.inputs[i], step.accesses[i] != Access::kRead);
    }
  }
  if (step.kind == Step::Kind::kCollective && step.outputs != step.inputs) {
    for (const ValueIndex output : step.outputs) visit(output, true);
  }
}

// Calls `visit` with each value that a step takes or returns.
template <typename Visitor>
void ForEachValue(const Step& step, const Visitor& visit) {
  for (const ValueList* side : {&step.inputs, &step.outputs}) {
    for (const ValueIndex value : *side) {
      if (value != kNone) visit(value);
    }
  }
}

}  // namespace et
