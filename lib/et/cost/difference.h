#ifndef ET_COST_DIFFERENCE_H_
#define ET_COST_DIFFERENCE_H_

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/result.h"
#include "et/cost/job_summary.h"

namespace et {

// By how many percent each figure may grow.
struct Tolerances {
  double flops = 1;
  double bytes_sent = 1;
  double peak_memory = 5;
  double operators = 5;
  double collectives = 0;
  double time = 10;

  // From "peak_memory=10".
  Status Set(std::string_view assignment);
};

// Its text may come from a trace or a baseline, and is not escaped.
struct Change {
  enum class Effect : std::uint8_t {
    kWorse,
    kBetter,
    kTolerated,  // A figure moved, but within its tolerance or its noise.
    kChanged,    // Not a figure: it shows why the figures moved.
  };

  Effect effect = Effect::kChanged;
  std::string what;
  std::string where;  // "ranks 0-3", "group 0,1", or nothing for the whole job.
  std::string before;
  std::string after;
  std::string note;

  std::string Subject() const { return where.empty() ? what : what + " on " + where; }
  std::string Text() const;
};

std::string_view ToString(Change::Effect effect);

// In the order of the effects.
using Difference = std::vector<Change>;

// A figure is compared only if both have it, in versions that give the same value.
Difference Compare(const JobSummary& before, const JobSummary& after, const Tolerances& tolerances);

// A sentence for each figure or finding that Compare passes over, with what to do.
std::vector<std::string> WhatIsNotCompared(const JobSummary& before, const JobSummary& after);

// Whether the rule was added, or began to report more, after `baseline` was written.
inline bool IsNewTo(const JobSummary& baseline, Rule rule) {
  return baseline.rules_version && Describe(rule).widened_in > *baseline.rules_version;
}
std::string NewRuleNotice(Rule rule);

inline bool HasRegressed(const Difference& difference) {
  return !difference.empty() && difference.front().effect == Change::Effect::kWorse;
}

}  // namespace et

#endif  // ET_COST_DIFFERENCE_H_
