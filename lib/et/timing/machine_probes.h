#pragma once

#include <optional>
#include <utility>
#include <vector>

#include "et/builder/trace_maker.h"
#include "et/cost/machine.h"

namespace et {

// A microbenchmark whose time depends mostly on one figure of a machine.
struct Probe {
  double MachineFigures::* figure = nullptr;
  std::vector<NodeId> operators;   // The operators of one sample.
  std::optional<Collective> call;  // The collective of one sample, if any.
  // For each sample, the tiny marker operators just before and after it.
  std::vector<std::pair<NodeId, NodeId>> samples;
};

// Adds the probes to the trace of `rank`. Their nodes get the same ids on every rank.
std::vector<Probe> WriteProbes(TraceMaker& trace, bool is_gpu, int rank, int ranks);

}  // namespace et
