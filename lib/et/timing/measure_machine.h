#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "et/builder/trace_maker.h"
#include "et/cost/machine.h"
#include "et/driver/replayer.h"

namespace et {

// A microbenchmark whose time depends mostly on one field of MachineFigures. It is timed several
// times, and each repetition is a "sample".
struct Probe {
  double MachineFigures::* figure = nullptr;
  std::vector<NodeId> operators;   // The operators of one sample.
  std::optional<Collective> call;  // The collective of one sample, if any.
  // For each sample, the ids of two tiny operators that mark its start and its end in the timeline.
  std::vector<std::pair<NodeId, NodeId>> samples;
};

// Adds the probes to the trace of `rank`. Their nodes get the same ids on every rank.
std::vector<Probe> WriteProbes(TraceMaker& trace, bool is_gpu, int rank, int ranks);

// Replays microbenchmarks on the request's device, with `request.processes` ranks, and fits the
// MachineFigures to their times. Links between hosts are not measured.
Result<Machine> MeasureMachine(ReplayRequest request, bool is_gpu, Replayer& replayer);

}  // namespace et
