#ifndef ET_BACKEND_PLATFORM_H_
#define ET_BACKEND_PLATFORM_H_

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

  // Gloo for the CPU and NCCL for a GPU. `rendezvous` must outlive it.
  std::unique_ptr<CommBackend> MakeBackend(const Rendezvous& rendezvous) const;
};

// 0 without a driver, and in a build without CUDA.
int GpuCount();

// A GPU becomes the calling thread's current one.
Result<Platform> OpenPlatform(const DeviceRequest& request, int local_rank);

// Lines that name the versions of LibTorch, CUDA and NCCL, and the backends.
std::string PlatformVersions();

}  // namespace et

#endif  // ET_BACKEND_PLATFORM_H_
