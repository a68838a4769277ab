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
  float new_bytes = 0;  // How much this step raises the peak memory so far.

  bool operator==(const ScheduledStep&) const = default;
};

// A rank's plan as kernels and collectives, for estimating its time on any machine. It omits views.
struct Schedule {
  std::vector<ScheduledStep> steps;
  std::vector<std::pair<std::string, std::vector<Kernel>>> operators;  // Name and kernels.
  std::vector<std::string> modules;  // Paths with numbers replaced by a star: "layers.*.mlp".

  bool operator==(const Schedule&) const = default;
};

Schedule MakeSchedule(const Plan& plan, const SourceFinder& source_of);

}  // namespace et
