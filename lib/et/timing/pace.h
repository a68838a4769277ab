#pragma once

#include <vector>

#include "et/plan/plan.h"
#include "et/trace/kineto.h"

namespace et {

// How long the job's host took to get from each step of a plan to the next, without the recording
// overhead. docs/replay.md has the method.
struct Pace {
  struct Beat {
    // The time since the start of the previous step, or since its end if that step has
    // `sets_own_time`. Negative where the overhead was overestimated; later beats make up for it.
    double host_us = 0;
    // The step takes as long as it takes in the replay: it is a wait, or an operator whose time is
    // not mostly dispatch.
    bool sets_own_time = false;
  };

  std::vector<Beat> beats;  // For each step, and one for the end of the pass.
  double gaps_ms = 0;       // The host's time between operators.
  double page_faults = 0;   // The page faults of a CPU job's allocator in the same steps.
};

// Fails with a usage error that says why the job has no times for the plan's steps.
Result<Pace> FindPace(const Plan& plan);

}  // namespace et
