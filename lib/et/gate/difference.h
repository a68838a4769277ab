#pragma once

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "et/base/result.h"
#include "et/gate/baseline.h"
#include "et/gate/change.h"
#include "et/job/work_table.h"

namespace et {

// What changed between two recordings of a rank's work.
struct WorkDifference {
  std::string machine;    // The machine for which both sides' times are predicted.
  bool is_priced = true;  // False if a changed call has no kernels, as in format 1.
  std::int64_t ns_before = 0;
  std::int64_t ns_after = 0;  // Excludes the change that is due to different input data.
  std::int64_t reads_before = 0;
  std::int64_t reads_after = 0;      // Host reads, with the same exclusion.
  std::int64_t flops_from_data = 0;  // The change in FLOPs that is due to different input data.
  bool data_differs = false;
  bool traffic_follows_data = false;

  // The source lines at which each figure grew most.
  std::optional<SourceLocation> cost_source;
  std::optional<SourceLocation> flops_source;
  std::optional<SourceLocation> reads_source;
  std::map<std::string, SourceLocation> collective_sources;  // By kind.

  Difference changes;  // The calls that differ, and changes of unpredictable cost.
};

WorkDifference CompareWork(const WorkTable& old_work, const WorkTable& new_work,
                           double cost_tolerance);

Difference Compare(const Baseline& before, const Baseline& after, const Tolerances& tolerances);

// Returns advice to rewrite the baseline if it has an earlier format; otherwise nothing.
std::vector<std::string> NoticesOfGate(const Baseline& before);

// Lists the calls whose work the trace does not show, since the gate cannot compare that work.
Assumptions AssumptionsOfGate(const Baseline& after);

inline bool HasRegressed(const Difference& difference) {
  return !difference.empty() && difference.front().effect == Change::Effect::kWorse;
}

// Whether nothing is worse for certain, but something may be.
inline bool IsUndecided(const Difference& difference) {
  return !difference.empty() && difference.front().effect == Change::Effect::kUndecided;
}

}  // namespace et
