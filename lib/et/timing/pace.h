#pragma once

#include <vector>

#include "et/plan/plan.h"
#include "et/trace/kineto.h"

namespace et {

// How long the recorded job's CPU took from each step of a plan to the next, without the recording
// overhead. `--pace recorded` reproduces these times; docs/replay.md has the method.
struct Pace {
  struct Beat {
    // The delay since the previous step began, or since it ended if that step has `sets_own_time`.
    // Negative where the overhead was overestimated; later delays make up for that.
    double host_us = 0;
    // If set, the step's recorded duration is not imposed on the replay. It is set for waits, and
    // for operators whose time is not mostly dispatch.
    bool sets_own_time = false;
  };

  std::vector<Beat> beats;  // One for each step, and a last one for the end of the pass.
  double gaps_ms = 0;       // The host's time between operators.
  double page_faults = 0;   // The page faults of a CPU job's allocator in the same steps.
};

// If the job has no times for the plan's steps, fails with a usage error that says why.
Result<Pace> FindPace(const Plan& plan);

}  // namespace et
