#ifndef ET_RULES_TRACE_RANKS_H_
#define ET_RULES_TRACE_RANKS_H_

#include "et/base/result.h"
#include "et/paths/job_paths.h"

namespace et {

// Gives a rank to each of several traces whose name does not spell one out: from its records, else
// from another number in the names. Fails with a usage error if nothing tells.
Status SettleRanks(JobPaths& job);

}  // namespace et

#endif  // ET_RULES_TRACE_RANKS_H_
