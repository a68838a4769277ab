#pragma once

#include "et/cost/machine.h"
#include "et/driver/replayer.h"

namespace et {

// Replays a trace of probes on the request's device, with `request.processes` ranks, and finds the
// figures with which the cost model gives their times. Links between nodes are not measured.
Result<Machine> MeasureMachine(ReplayRequest request, bool is_gpu, Replayer& replayer);

}  // namespace et
