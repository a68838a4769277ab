#ifndef ET_DRIVER_INNER_CALLS_H_
#define ET_DRIVER_INNER_CALLS_H_

#include <cstdint>

#include "et/base/assumption.h"
#include "et/base/finding.h"
#include "et/driver/rank_result.h"
#include "et/trace/trace.h"

namespace et {

struct InnerCallComparison {
  Findings findings;
  Assumptions assumptions;
  std::int64_t compared = 0;  // Operators that ran on their recorded kind of device.
};

// Holds what each operator called in the replay's own recording against what it called in the job.
// Equal shapes do not prove equal work: an operator may return early on a generated value.
InnerCallComparison CompareInnerCalls(const Trace& original, const RankResult& replay,
                                      const Trace& recording);

}  // namespace et

#endif  // ET_DRIVER_INNER_CALLS_H_
