#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "et/builder/trace_maker.h"
#include "et/cost/machine.h"

namespace et {

// Work that isolates one figure of a machine.
struct Probe {
  double MachineFigures::* figure = nullptr;
  std::vector<NodeId> operators;  // Of one sample, as is the next.
  std::optional<Collective> call;
  // The tiny operators just before and after each sample.
  std::vector<std::pair<NodeId, NodeId>> samples;
};

// Adds the probes to the trace of one of `ranks` ranks. They get the same ids on every rank.
std::vector<Probe> WriteProbes(TraceMaker& trace, bool is_gpu, int rank, int ranks);

}  // namespace et
