#ifndef ET_COST_SCHEDULE_H_
#define ET_COST_SCHEDULE_H_

#include <array>
#include <cstdint>
#include <string>
#include <vector>

#include "et/cost/prices.h"
#include "et/plan/plan.h"
#include "et/program/source_finder.h"

namespace et {

struct ScheduledStep {
  Step::Kind kind = Step::Kind::kOperator;
  bool waits_for_device = false;
  int subject = 0;  // Into Schedule::names, or the rank's collectives.
  float host_us = 0;
  float device_us = 0;

  bool operator==(const ScheduledStep&) const = default;
};

struct CostShare {
  std::string name;
  std::int64_t calls = 0;
  double us = 0;

  bool operator==(const CostShare&) const = default;
};

// A rank's plan with its operators priced on one machine. Views are left out.
struct Schedule {
  std::vector<ScheduledStep> steps;
  std::vector<std::string> names;
  std::array<double, kLimitNames.size()> limited_us = {};  // The device's time, by Limit.
  double total_us = 0;                                     // Of the operators, each on its own.
  // The costliest first. Modules that differ only in a number are one, as "layers.*.mlp".
  std::vector<CostShare> operators;
  std::vector<CostShare> modules;

  bool operator==(const Schedule&) const = default;
};

Schedule MakeSchedule(const Plan& plan, const Pricer& pricer, const SourceFinder& source_of);

}  // namespace et

#endif  // ET_COST_SCHEDULE_H_
