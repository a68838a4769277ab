#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "et/backend/device.h"
#include "et/backend/platform.h"
#include "et/backend/rendezvous.h"
#include "et/base/finding.h"
#include "et/plan/plan.h"

namespace et {

struct Placement {
  c10::Device device = c10::kCPU;
  bool is_pinned = false;
};

// Returns the device and pinning to use for each of the plan's storages, if the replay creates it.
std::vector<Placement> PlaceStorages(const Plan& plan, const Device& device);

template <typename Predicate>
bool AnyInputOrOutput(const Node& node, const Predicate& holds) {
  return AnyTensor(node.inputs, holds) || AnyTensor(node.outputs, holds);
}

bool RanOnGpu(NodeSpan nodes);

// Whether the node is replayed on another type of device than it was recorded on.
bool RunsElsewhere(const Node& node, const Device& device);

// Returns the device for all ranks to open. `gpus` has each rank's GPU UUID. If the user chose no
// device and ranks would share a GPU, returns the CPU and adds the reason to `notices`.
Result<DeviceRequest> AgreeOnDevice(DeviceRequest request, const std::vector<std::string>& gpus,
                                    Findings& notices);

// Opens this rank's device, after agreeing with the other ranks on its type.
Result<Platform> OpenPlatformTogether(const DeviceRequest& request, Rendezvous& rendezvous,
                                      Findings& notices);

// Returns a finding if the device's kernels compute nothing, and none otherwise.
Findings NoticesOf(const Platform& platform);

// Asks all ranks whether any has a call that NCCL cannot run, so that Gloo is needed too.
Result<bool> NeedsHostBackend(const Plan& plan, std::span<const PreparedComm> calls,
                              const Device& device, Rendezvous& rendezvous);

// Returns a finding if the plan does not fit in memory. `processes` is the number of processes with
// similar plans that share the host's memory.
std::optional<Finding> FindShortage(const Plan& plan, const Device& device, int processes);

// Returns the bytes that a replay may use beyond its plan's peak: half of this process's share of
// the remaining memory.
std::int64_t SpareBytes(const Plan& plan, const Device& device, int processes);

}  // namespace et
