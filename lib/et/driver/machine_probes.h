#ifndef ET_DRIVER_MACHINE_PROBES_H_
#define ET_DRIVER_MACHINE_PROBES_H_

#include <optional>
#include <utility>
#include <vector>

#include "et/cost/machine.h"
#include "et/driver/trace_builder.h"

namespace et {

// Work that isolates one figure of a machine.
struct Probe {
  double MachineFigures::* figure = nullptr;
  std::vector<NodeId> operators;  // Of one sample, as is the next.
  std::optional<Collective> call;
  // The tiny operators just before and after each sample.
  std::vector<std::pair<NodeId, NodeId>> samples;
};

// Adds the probes to the trace that each of `ranks` ranks replays.
std::vector<Probe> WriteProbes(TraceBuilder& trace, bool is_gpu, int ranks);

}  // namespace et

#endif  // ET_DRIVER_MACHINE_PROBES_H_
