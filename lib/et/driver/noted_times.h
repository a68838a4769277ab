#ifndef ET_DRIVER_NOTED_TIMES_H_
#define ET_DRIVER_NOTED_TIMES_H_

#include <optional>
#include <span>
#include <vector>

#include "et/base/finding.h"
#include "et/driver/measurements.h"
#include "et/driver/rank_result.h"

namespace et {

// A replay's times beside those in the job's notes, on the average rank.
struct TimeComparison {
  double replayed_ms = 0;  // Of all operators.
  double recorded_ms = 0;
  double replayed_step_ms = 0;
  std::optional<double> unrecorded_step_ms;
  std::vector<OperatorTime> worst;  // Those that differ by the most time, first.
};

// Empty unless all ranks have notes and ran on their recorded kind of device.
std::optional<TimeComparison> CompareWithNotes(std::span<const RankResult> ranks);

// REPLAY-024. A job that may have been recorded without a warm-up is also held against
// `first_pass`.
Findings FindMissingTime(std::span<const RankResult> ranks, std::span<const RankResult> first_pass);

}  // namespace et

#endif  // ET_DRIVER_NOTED_TIMES_H_
