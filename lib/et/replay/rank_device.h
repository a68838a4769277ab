#pragma once

#include <optional>
#include <span>
#include <string>
#include <vector>

#include "et/backend/platform.h"
#include "et/backend/rendezvous.h"
#include "et/base/finding.h"
#include "et/plan/plan.h"

namespace et {

// What ranks that found these `gpus` will open. If they asked for none and have too few, that is
// the CPU, and `notices` says why.
Result<DeviceRequest> AgreeOnDevice(DeviceRequest request, const std::vector<std::string>& gpus,
                                    Findings& notices);

// Opens this rank's device, of the same kind as the others'.
Result<Platform> OpenPlatformTogether(const DeviceRequest& request, Rendezvous& rendezvous,
                                      Findings& notices);

// What a device that computes nothing has to say for itself.
Findings NoticesOf(const Platform& platform);

// Whether any rank has a call that NCCL cannot carry.
Result<bool> NeedsHostBackend(const Plan& plan, std::span<const PreparedComm> calls,
                              const Device& device, Rendezvous& rendezvous);

// `processes` like this one share the host's memory.
std::optional<Finding> FindShortage(const Plan& plan, const Device& device, int processes);

// What a replay may take besides its plan's peak: half of its share of what is left.
std::int64_t SpareBytes(const Plan& plan, const Device& device, int processes);

}  // namespace et
