#ifndef ET_DRIVER_ORIGINAL_TIMES_H_
#define ET_DRIVER_ORIGINAL_TIMES_H_

#include <optional>

#include "et/base/byte_source.h"
#include "et/cost/timeline.h"
#include "et/driver/rank_result.h"
#include "et/plan/plan.h"

namespace et {

// Reads the Kineto trace that was recorded with the plan's trace, and gives each operator of
// `timeline` its time in the job: that of the kernels it launched, in a job that launched any.
// Returns the time of the plan's steps in milliseconds, if the trace marks them.
// `has_kernels` is told whether it did launch any.
Result<std::optional<double>> AddOriginalTimes(ByteSource& kineto, const Plan& plan,
                                               Timeline& timeline, const Limits& limits = {},
                                               bool* has_kernels = nullptr);

// The same from the plan's notes, which hold a CPU job's times. Empty without notes.
std::optional<OriginalTime> AddNotedTimes(const Plan& plan, Timeline& timeline);

}  // namespace et

#endif  // ET_DRIVER_ORIGINAL_TIMES_H_
