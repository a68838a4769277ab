#pragma once

#include "et/plan/plan.h"
#include "et/timing/measurements.h"

namespace et {

// A replay's times beside the job's.

// Gives each operator of a rank's `timeline` the time that it took in the job, and returns what
// else is known of the part that was replayed. Empty if the job has no times.
std::optional<OriginalTime> AddJobTimes(const Plan& plan, Timeline& timeline, bool ran_on_gpu);

// On the average rank.
struct TimeComparison {
  double replayed_ms = 0;  // Of all operators.
  double recorded_ms = 0;
  double replayed_step_ms = 0;
  std::optional<double> unrecorded_step_ms;
  std::vector<OperatorTime> worst;  // Those that differ by the most time, first.
};

// Empty unless all ranks have notes and ran on their recorded kind of device.
std::optional<TimeComparison> CompareWithNotes(std::span<const RankResult> ranks);

// The operators that generated values made much faster than they were in the job. One that may
// have been recorded without a warm-up is also compared with `first_pass`.
Findings FindMissingTime(std::span<const RankResult> ranks, std::span<const RankResult> first_pass);

}  // namespace et
