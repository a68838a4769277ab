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

// Where each of the plan's storages goes when the replay has to make it.
std::vector<Placement> PlaceStorages(const Plan& plan, const Device& device);

template <typename Predicate>
bool AnyInputOrOutput(const Node& node, const Predicate& holds) {
  return AnyTensor(node.inputs, holds) || AnyTensor(node.outputs, holds);
}

bool RanOnGpu(NodeSpan nodes);

// Whether the node is replayed on another type of device than it was recorded on.
bool RunsElsewhere(const Node& node, const Device& device);

// The device that all ranks open, given each rank's GPU in `gpus`. If the user chose no device and
// ranks would share a GPU, it is the CPU, and `notices` says why.
Result<DeviceRequest> AgreeOnDevice(DeviceRequest request, const std::vector<std::string>& gpus,
                                    Findings& notices);

// Opens this rank's device, after agreeing with the other ranks on its type.
Result<Platform> OpenPlatformTogether(const DeviceRequest& request, Rendezvous& rendezvous,
                                      Findings& notices);

// A finding if the device's kernels compute nothing; otherwise empty.
Findings NoticesOf(const Platform& platform);

// Whether any rank has a call that NCCL cannot carry.
Result<bool> NeedsHostBackend(const Plan& plan, std::span<const PreparedComm> calls,
                              const Device& device, Rendezvous& rendezvous);

// A finding if the plan does not fit in memory. `processes` processes with similar plans share the
// host's memory.
std::optional<Finding> FindShortage(const Plan& plan, const Device& device, int processes);

// The memory that a replay may use beyond its plan's peak: half of this process's share of the
// remaining memory.
std::int64_t SpareBytes(const Plan& plan, const Device& device, int processes);

}  // namespace et
