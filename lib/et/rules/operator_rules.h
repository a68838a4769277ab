#ifndef ET_RULES_OPERATOR_RULES_H_
#define ET_RULES_OPERATOR_RULES_H_

#include "et/base/finding.h"
#include "et/trace/trace.h"

namespace et {

// OP-001 and OP-002: each operator's inputs and outputs against its recorded schema.
void CheckOperators(const Trace& trace, Findings& findings);

}  // namespace et

#endif  // ET_RULES_OPERATOR_RULES_H_
