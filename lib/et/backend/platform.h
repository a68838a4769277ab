#pragma once

#include <memory>
#include <string>

#include "et/backend/comm_backend.h"
#include "et/backend/device.h"
#include "et/backend/python_host.h"

namespace et {

// Returns a backend that lets one rank run alone. It sends nothing: each output is filled at once
// with the rank's own data, as if its peers had sent the same. A reduction leaves that data as is.
std::unique_ptr<CommBackend> MakeEmulatedBackend();

class Rendezvous;

// Wraps the c10d backend that a Python module has registered as `name`. `python` and `rendezvous`
// must outlive the result.
std::unique_ptr<CommBackend> MakeImportedBackend(std::string name, PythonHost& python,
                                                 const Rendezvous& rendezvous);

class Rendezvous;

struct Platform {
  std::unique_ptr<Device> device;
  std::string gpu;  // The GPU's UUID; empty for the CPU.
  bool computes_results = true;

  // Returns Gloo for the CPU and NCCL for a GPU. `rendezvous` must outlive the backend.
  // `needs_host` adds Gloo for the calls that NCCL cannot run, and must be the same on all ranks.
  std::unique_ptr<CommBackend> MakeBackend(const Rendezvous& rendezvous,
                                           bool needs_host = true) const;
};

// Returns 0 on a machine without a GPU, or in a build without CUDA. Fails if CUDA cannot start.
Result<int> CountGpus();

// Identifies the GPU that OpenPlatform would open; empty for the CPU. Uses no memory on the GPU.
Result<std::string> FindGpu(const DeviceRequest& request, int local_rank);

// Opens the requested device. A GPU becomes the calling thread's current CUDA device.
Result<Platform> OpenPlatform(const DeviceRequest& request, int local_rank);

// Lines that name the versions of LibTorch, CUDA and NCCL, and the backends.
std::string PlatformVersions();

}  // namespace et
