#pragma once

#include <optional>
#include <vector>

#include "et/plan/plan.h"
#include "et/trace/kineto.h"

namespace et {

// How long the job's host took to get from each step of a plan to the next, less the cost of
// recording. docs/replay.md has the method.
struct Pace {
  struct Beat {
    // From the start of the step before, or from its end if that sets its own time. It is negative
    // where the cost of recording was overrated, which the next beats make up for.
    double host_us = 0;
    bool sets_own_time = false;  // A wait, or an operator whose time is not mostly dispatch.
  };

  std::vector<Beat> beats;  // For each step, and one for the end of the pass.
  double gaps_ms = 0;       // The host's time in no operator.
  double page_faults = 0;   // That a CPU job's allocator caused in the same steps.
};

// Fails with a usage error that says why the job has no times for the plan's steps.
Result<Pace> FindPace(const Plan& plan);

}  // namespace et
