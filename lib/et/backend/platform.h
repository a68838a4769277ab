#pragma once

#include <memory>
#include <string>

#include "et/backend/comm_backend.h"
#include "et/backend/device.h"

namespace et {

class Rendezvous;

// A rank's device, and the backend that goes with it.
struct Platform {
  std::unique_ptr<Device> device;
  std::string gpu;  // A name that no other GPU has; empty for the CPU.
  bool computes_results = true;

  // Gloo for the CPU and NCCL for a GPU. `rendezvous` must outlive it. All ranks must agree on
  // whether NCCL `needs_host`, for a call that it cannot carry.
  std::unique_ptr<CommBackend> MakeBackend(const Rendezvous& rendezvous,
                                           bool needs_host = true) const;
};

// 0 on a machine without a GPU, and in a build without CUDA. Fails if CUDA cannot start.
Result<int> CountGpus();

// The name of the GPU that OpenPlatform would open, or nothing. It takes no memory there.
Result<std::string> FindGpu(const DeviceRequest& request, int local_rank);

// A GPU becomes the calling thread's current one.
Result<Platform> OpenPlatform(const DeviceRequest& request, int local_rank);

// Lines that name the versions of LibTorch, CUDA and NCCL, and the backends.
std::string PlatformVersions();

}  // namespace et
