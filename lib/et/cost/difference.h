#ifndef ET_COST_DIFFERENCE_H_
#define ET_COST_DIFFERENCE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/result.h"
#include "et/cost/change.h"
#include "et/cost/job_summary.h"

namespace et {

// A figure is compared only if both have it, in versions that give the same value.
Difference Compare(const JobSummary& before, const JobSummary& after, const Tolerances& tolerances);

// A sentence for each figure or finding that Compare passes over, with what to do.
std::vector<std::string> WhatIsNotCompared(const JobSummary& before, const JobSummary& after);

// The code that a comparison could not look into.
Assumptions AssumptionsOfGate(const JobSummary& before, const JobSummary& after);

// Whether the rule was added, or began to report more, after `baseline` was written.
inline bool IsNewTo(const JobSummary& baseline, Rule rule) {
  return baseline.rules_version && Describe(rule).widened_in > *baseline.rules_version;
}
std::string NewRuleNotice(Rule rule);

inline bool HasRegressed(const Difference& difference) {
  return !difference.empty() && difference.front().effect == Change::Effect::kWorse;
}

// Nothing is worse for certain, but something may be.
inline bool IsUndecided(const Difference& difference) {
  return !difference.empty() && difference.front().effect == Change::Effect::kUndecided;
}

}  // namespace et

#endif  // ET_COST_DIFFERENCE_H_
