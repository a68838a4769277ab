#include "et/replay/placement.h"

#include <algorithm>

namespace et {
namespace {

// A trace does not say what was pinned. But a copy to or from pageable memory makes the host wait,
// and a job that asked for one that does not has pinned its side of it.
void PinAsynchronousCopies(const Plan& plan, std::vector<Placement>& places) {
  for (const Step& step : plan.steps) {
    if (step.kind != Step::Kind::kOperator ||
        plan.NodeOf(step).Argument("non_blocking").boolean() != true) {
      continue;
    }
    std::vector<Placement*> sides;
    for (const ValueList* values : {&step.inputs, &step.outputs}) {
      for (const ValueIndex value : *values) {
        if (value != kNone) sides.push_back(&places[plan.StorageOf(value)]);
      }
    }
    if (std::ranges::none_of(sides, [](const Placement* side) { return side->device.is_cuda(); })) {
      continue;
    }
    for (Placement* side : sides) side->is_pinned = side->device.is_cpu();
  }
}

}  // namespace

std::vector<Placement> PlaceStorages(const Plan& plan, const Device& device) {
  std::vector<Placement> places;
  for (const PlannedStorage& storage : plan.storages) {
    places.push_back({device.Place(storage.first_tensor->layout->device)});
  }
  if (device.compute_device().is_cpu()) return places;
  for (const PlannedValue& value : plan.values) {
    if (value.is_wrapped_number) places[value.storage].device = c10::kCPU;
  }
  PinAsynchronousCopies(plan, places);
  return places;
}

bool RanOnGpu(NodeSpan nodes) {
  bool found = false;
  for (const Node& node : nodes) {
    for (const auto values : {node.inputs, node.outputs}) {
      ForEachTensor(values, [&](const RecordedTensor& tensor) {
        found = found || (!tensor.is_on_host() && !tensor.is_meta());
      });
    }
    if (found) break;
  }
  return found;
}

}  // namespace et
