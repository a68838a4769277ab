#pragma once

#include "et/cost/machine.h"
#include "et/driver/replayer.h"

namespace et {

// Replays a trace of microbenchmarks on the request's device, with `request.processes` ranks, and
// fits the cost model's figures to their times. Links between nodes are not measured.
Result<Machine> MeasureMachine(ReplayRequest request, bool is_gpu, Replayer& replayer);

}  // namespace et
