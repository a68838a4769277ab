#pragma once

#include <memory>
#include <string>

#include "et/backend/comm_backend.h"
#include "et/backend/device.h"
#include "et/backend/python_host.h"

namespace et {

// Lets one rank of a job run alone. Nothing is sent: each output is filled at once with the rank's
// own data, as if its peers had sent the same, and a reduction leaves that data unchanged.
std::unique_ptr<CommBackend> MakeEmulatedBackend();

class Rendezvous;

// The c10d backend that a Python module has registered as `name`. `python` and `rendezvous` must
// outlive the backend.
std::unique_ptr<CommBackend> MakeImportedBackend(std::string name, PythonHost& python,
                                                 const Rendezvous& rendezvous);

class Rendezvous;

// A rank's device, and the backend that goes with it.
struct Platform {
  std::unique_ptr<Device> device;
  std::string gpu;  // The GPU's UUID; empty for the CPU.
  bool computes_results = true;

  // Gloo for the CPU and NCCL for a GPU. `rendezvous` must outlive the backend. `needs_host` adds
  // Gloo for the calls that NCCL cannot run, and must be the same on all ranks.
  std::unique_ptr<CommBackend> MakeBackend(const Rendezvous& rendezvous,
                                           bool needs_host = true) const;
};

// 0 on a machine without a GPU, and in a build without CUDA. Fails if CUDA cannot start.
Result<int> CountGpus();

// The UUID of the GPU that OpenPlatform would open; empty for the CPU. Uses no memory on the GPU.
Result<std::string> FindGpu(const DeviceRequest& request, int local_rank);

// If it opens a GPU, that becomes the calling thread's current CUDA device.
Result<Platform> OpenPlatform(const DeviceRequest& request, int local_rank);

// Lines that name the versions of LibTorch, CUDA and NCCL, and the backends.
std::string PlatformVersions();

}  // namespace et
