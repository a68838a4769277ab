#ifndef ET_RULES_TENSOR_RULES_H_
#define ET_RULES_TENSOR_RULES_H_

#include "et/base/finding.h"
#include "et/plan/plan.h"
#include "et/trace/trace.h"

namespace et {

// The TENSOR rules: each recorded tensor against itself.
void CheckTensors(const Trace& trace, std::int64_t max_bytes, Findings& findings);

// The same against the node that made it.
void CheckDataflow(const Plan& plan, Findings& findings);

}  // namespace et

#endif  // ET_RULES_TENSOR_RULES_H_
