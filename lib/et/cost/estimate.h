#ifndef ET_COST_ESTIMATE_H_
#define ET_COST_ESTIMATE_H_

#include <span>
#include <string>
#include <vector>

#include "et/cost/job_profile.h"

namespace et {

// Where a step's time goes, in microseconds. All parts but the hidden one add up to the step.
struct RankEstimate {
  double step_us = 0;
  double compute_us = 0;
  double launch_us = 0;   // The device waited for the host.
  double exposed_us = 0;  // For communication.
  double bubble_us = 0;   // For a stage of the pipeline that had yet to send, or to end.
  double late_us = 0;     // For other ranks to launch a collective, or to end.
  double hidden_us = 0;   // Communication beside compute.
  Timeline timeline;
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
  std::vector<RankEstimate> ranks;    // Parallel to JobAnalysis::ranks.
  std::vector<GroupEstimate> groups;  // Parallel to JobMatch::groups.
};

// `job` must be runnable, and `profiles` priced on `machine`. The peers of a rank that was read
// alone are taken to keep its pace. Fails if the machine lacks a link that the job needs.
Result<Estimate> EstimateJob(const JobAnalysis& job, std::span<const RankProfile> profiles,
                             const Machine& machine, bool draws_timelines = false);

}  // namespace et

#endif  // ET_COST_ESTIMATE_H_
