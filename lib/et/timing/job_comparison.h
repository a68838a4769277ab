#pragma once

#include "et/plan/plan.h"
#include "et/timing/measurements.h"

namespace et {

// Compares a replay's times with the job's.

// Adds to each operator in a rank's `timeline` the time that it took in the job, and returns the
// job's other times for the part that was replayed. Empty if the job has no times.
std::optional<OriginalTime> AddJobTimes(const Plan& plan, Timeline& timeline, bool ran_on_gpu);

// Operator times are means over the ranks.
struct TimeComparison {
  double replayed_ms = 0;  // The total of the operators that have a recorded time.
  double recorded_ms = 0;
  double replayed_step_ms = 0;
  std::optional<double> unrecorded_step_ms;
  std::vector<OperatorTime> worst;  // The operators whose times differ most, largest first.
};

// Empty unless all ranks have notes and ran on their recorded kind of device.
std::optional<TimeComparison> CompareWithNotes(std::span<const RankResult> ranks);

// Reports operators that ran much faster than in the job because their inputs were generated. If
// the job may have been recorded without a warm-up, an operator must be too fast in `first_pass`
// too.
Findings FindMissingTime(std::span<const RankResult> ranks, std::span<const RankResult> first_pass);

}  // namespace et
