#include "et/replay/placement.h"

#include <algorithm>

namespace et {
namespace {

// A trace does not record which memory was pinned. A copy to or from pageable memory blocks the
// host, so a job that asks for a non_blocking copy is assumed to have pinned the host tensor.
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
  const auto is_on_gpu = [](const RecordedTensor& tensor) {
    return !tensor.is_on_host() && !tensor.is_meta();
  };
  return std::ranges::any_of(nodes,
                             [&](const Node& node) { return AnyInputOrOutput(node, is_on_gpu); });
}

bool RunsElsewhere(const Node& node, const Device& device) {
  return AnyInputOrOutput(node, [&](const RecordedTensor& tensor) {
    const std::string& recorded = tensor.layout->device;
    return !recorded.empty() &&
           !recorded.starts_with(c10::DeviceTypeName(device.Place(recorded).type(), true));
  });
}

}  // namespace et
