#pragma once

#include <span>
#include <string>
#include <vector>

#include "et/cost/prices.h"
#include "et/cost/timeline.h"
#include "et/rules/job_analysis.h"

namespace et {

struct CostShare {
  std::string name;
  std::int64_t calls = 0;
  double us = 0;
};

// A rank's Schedule, priced on one machine.
struct OperatorCosts {
  std::vector<std::pair<float, float>> steps_us;           // On the host, and on the device.
  std::array<double, kLimitNames.size()> limited_us = {};  // The device's time, by Limit.
  double total_us = 0;                                     // Of the operators, each on its own.
  std::vector<CostShare> operators;                        // The costliest first, as in the next.
  std::vector<CostShare> modules;
};

// Where a step's time goes, in microseconds. All parts but the hidden one add up to the step.
struct RankEstimate {
  double step_us = 0;
  double compute_us = 0;
  double launch_us = 0;   // The device waited for the host.
  double exposed_us = 0;  // It waited for communication.
  double bubble_us = 0;   // It waited for another stage of the pipeline to send or to end.
  double late_us = 0;     // It waited for other ranks to launch a collective or to end.
  double hidden_us = 0;   // Communication beside compute.
  Timeline timeline;
  std::shared_ptr<const OperatorCosts> costs;
};

// On the average member.
struct GroupEstimate {
  double exposed_us = 0;
  double hidden_us = 0;
};

// A first-order model: docs/estimates.md has what it leaves out.
struct Estimate {
  std::string machine;
  double step_us = 0;
  std::vector<RankEstimate> ranks;    // Parallel to Job::ranks.
  std::vector<GroupEstimate> groups;  // Parallel to JobMatch::groups.
};

// `job` must be runnable, and loaded with JobOptions::describes_work. The machine is by default the
// reference for the job's device. The peers of a rank that was read alone are taken to keep its
// pace. Fails if the machine lacks a link that the job needs.
Result<Estimate> EstimateJob(const Job& job, const std::optional<Machine>& machine = std::nullopt,
                             bool draws_timelines = false);

}  // namespace et
