#pragma once

#include "et/ops/kernel.h"
#include "et/plan/plan.h"
#include "et/program/source_finder.h"

namespace et {

struct ScheduledStep {
  Step::Kind kind = Step::Kind::kOperator;
  bool waits_for_device = false;
  int subject = 0;      // An index into Schedule::operators, or into the rank's collectives.
  int module = 0;       // An index into Schedule::modules.
  float new_bytes = 0;  // How far it raises the most memory that the step has held.

  bool operator==(const ScheduledStep&) const = default;
};

// A rank's plan as kernels and calls, which can be priced for any machine. Views are left out.
struct Schedule {
  std::vector<ScheduledStep> steps;
  std::vector<std::pair<std::string, std::vector<Kernel>>> operators;  // With their names.
  std::vector<std::string> modules;  // Those that differ only in a number are one: "layers.*.mlp".

  bool operator==(const Schedule&) const = default;
};

Schedule MakeSchedule(const Plan& plan, const SourceFinder& source_of);

}  // namespace et
