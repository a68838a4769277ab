#ifndef ET_RULES_JOB_RULES_H_
#define ET_RULES_JOB_RULES_H_

#include <span>

#include "et/base/finding.h"
#include "et/rules/rank_summary.h"

namespace et {

// The PATH rules on whether the ranks' files come from one run. `ranks` have their numbers.
void CheckOrigins(std::span<const RankSummary> ranks, Findings& findings);

// MATCH-017: ranks that issue the same collectives compute about as much.
void CheckComputeIsEven(std::span<const RankSummary> ranks, Findings& findings);

}  // namespace et

#endif  // ET_RULES_JOB_RULES_H_
