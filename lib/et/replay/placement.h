#pragma once

#include <vector>

#include "et/backend/device.h"
#include "et/plan/plan.h"

namespace et {

struct Placement {
  c10::Device device = c10::kCPU;
  bool is_pinned = false;
};

// Where each of the plan's storages goes when the replay has to make it.
std::vector<Placement> PlaceStorages(const Plan& plan, const Device& device);

template <typename Predicate>
bool AnyInputOrOutput(const Node& node, const Predicate& holds) {
  return AnyTensor(node.inputs, holds) || AnyTensor(node.outputs, holds);
}

bool RanOnGpu(NodeSpan nodes);

// Whether the node is replayed on another type of device than it was recorded on.
bool RunsElsewhere(const Node& node, const Device& device);

}  // namespace et
