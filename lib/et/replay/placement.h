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

bool RanOnGpu(NodeSpan nodes);

}  // namespace et
