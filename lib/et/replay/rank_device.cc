#include "et/replay/rank_device.h"

#include <algorithm>

#include "et/backend/nccl_backend.h"
#include "et/launch/memory.h"
#include "et/plan/touches.h"

namespace et {
namespace {

// Pins the CPU side of each non_blocking copy to or from a GPU. A trace does not record pinning,
// but pageable memory would block the host, so the job is assumed to have pinned the tensor.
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

Result<DeviceRequest> AgreeOnDevice(DeviceRequest request, const std::vector<std::string>& gpus,
                                    Findings& notices) {
  if (const auto shared = FindSharedGpu(gpus);
      shared && request.kind == DeviceRequest::Kind::kAny) {
    notices.Add(Rule::kTooFewGpus, std::nullopt, "the replay runs on the CPU: " + *shared);
    request.kind = DeviceRequest::Kind::kCpu;
  } else if (const Status differ = CheckGpusDiffer(gpus); !differ.ok()) {
    return differ.error();
  }
  return request;
}

Result<Platform> OpenPlatformTogether(const DeviceRequest& request, Rendezvous& rendezvous,
                                      Findings& notices) {
  constexpr char kFailed = '!';
  const Identity& identity = rendezvous.identity();
  const Result<std::string> own = FindGpu(request, identity.local_rank);
  const auto gpus =
      rendezvous.AllGather("find its device", own.ok() ? *own : kFailed + own.error().message);
  if (!own.ok()) return own.error();
  if (!gpus.ok()) return gpus.error();
  for (std::size_t rank = 0; rank < gpus->size(); ++rank) {
    if (!(*gpus)[rank].starts_with(kFailed)) continue;
    return MachineError("rank " + std::to_string(rank) + ": " + (*gpus)[rank].substr(1));
  }
  const Result<DeviceRequest> agreed = AgreeOnDevice(request, *gpus, notices);
  if (!agreed.ok()) return agreed.error();
  return OpenPlatform(*agreed, identity.local_rank);
}

Findings NoticesOf(const Platform& platform) {
  Findings findings;
  if (!platform.computes_results) {
    findings.Add(Rule::kDeviceComputesNothing, std::nullopt,
                 "the GPU's kernels do nothing, so no result or time of this replay is real");
  }
  return findings;
}

Result<bool> NeedsHostBackend(const Plan& plan, std::span<const PreparedComm> calls,
                              const Device& device, Rendezvous& rendezvous) {
  bool is_needed = std::ranges::any_of(calls, MustBeStaged);
  const std::vector<Placement> places = PlaceStorages(plan, device);
  for (const Step& step : plan.steps) {
    if (step.kind != Step::Kind::kCollective) continue;
    ForEachValue(step, [&](ValueIndex value) {
      is_needed |= places[plan.StorageOf(value)].device != device.compute_device();
    });
  }
  const auto answers = rendezvous.AllGather("choose its backends", is_needed ? "host" : "");
  if (!answers.ok()) return answers.error();
  return std::ranges::count(*answers, "host") > 0;
}

std::optional<Finding> FindShortage(const Plan& plan, const Device& device, int processes) {
  const std::optional<DeviceMemory> own = device.OwnMemory();
  if (!own) {
    return CheckMemory(std::vector(processes, plan.cost), AvailableMemory() + PeakResidentBytes());
  }
  std::optional<Finding> shortage = CheckMemory({&plan.cost, 1}, own->available);
  if (shortage) shortage->message = "on " + device.Name() + ", " + shortage->message;
  return shortage;
}

std::int64_t SpareBytes(const Plan& plan, const Device& device, int processes) {
  const std::optional<DeviceMemory> own = device.OwnMemory();
  const std::int64_t available = own ? own->available : SpareMemory() / processes;
  return std::max<std::int64_t>(available - plan.cost.peak_bytes - kProcessBytes, 0) / 2;
}

}  // namespace et
