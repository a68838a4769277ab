#pragma once

#include "et/plan/plan.h"
#include "et/timing/measurements.h"

namespace et {

// Compares a replay's times with the times of the job that was recorded.

// Sets each operator's `original_us` in `timeline` to its time in the job. Returns the job's other
// times for the part that was replayed, or nullopt if the job has no times.
std::optional<OriginalTime> AddJobTimes(const Plan& plan, Timeline& timeline, bool ran_on_gpu);

// A line that says if the job or its replay had to wait for cores, or "".
std::string BusyMachineNotice(std::span<const RankResult> ranks);

// Replayed against recorded times. Operator times are averaged over the ranks.
struct TimeComparison {
  double replayed_ms = 0;  // The replay's total for the operators that have a recorded time.
  double recorded_ms = 0;
  double replayed_step_ms = 0;
  std::optional<double> unrecorded_step_ms;
  std::vector<OperatorTime> worst;  // The operators whose times differ most, largest first.
  std::string busy_machine;         // See BusyMachineNotice.
};

// Empty unless all ranks have notes and ran on their recorded kind of device.
std::optional<TimeComparison> CompareWithNotes(std::span<const RankResult> ranks);

// Reports operators that ran much faster than in the job because their inputs were generated. If
// the job may have been recorded cold, they must also be too fast in `first_pass`, a cold replay.
Findings FindMissingTime(std::span<const RankResult> ranks, std::span<const RankResult> first_pass);

}  // namespace et
