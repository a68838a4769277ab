#include "et/backend/platform.h"

#include <fmt/format.h>
#include <torch/headeronly/version.h>

#include "et/backend/gloo_backend.h"
#include "et/backend/rendezvous.h"

#ifdef ET_CUDA
#include <cstdlib>
#include "et/backend/cuda/cuda_device.h"
#include "et/backend/cuda/nccl_group.h"
#include "et/backend/nccl_backend.h"
#endif

namespace et {

#ifdef ET_CUDA

Result<int> CountGpus() { return CudaDeviceCount(); }

std::string PlatformVersions() {
  return fmt::format(
      "LibTorch {}\nCUDA {}\nNCCL {}\nBackends: Gloo on the CPU, NCCL on CUDA, by {}",
      TORCH_VERSION, CudaVersion(), NcclVersion(), NcclGroupName());
}

#else

Result<int> CountGpus() { return 0; }

std::string PlatformVersions() {
  return fmt::format("LibTorch {}\nCUDA none\nNCCL none\nBackends: Gloo on the CPU", TORCH_VERSION);
}

#endif

namespace {

#ifdef ET_CUDA
// Runs `action`. Any failure becomes a MachineError, as an unusable GPU is not the trace's fault.
template <typename Action>
auto OnGpu(const Action& action) -> decltype(action()) {
  auto result = Guarded(action);
  if (result.ok()) return result;
  return MachineError("the GPU cannot be used: " + result.error().message);
}
#endif

Result<std::optional<int>> FindGpuIndex(const DeviceRequest& request, int local_rank) {
  if (request.kind == DeviceRequest::Kind::kCpu) return std::optional<int>();
  // CUDA reads this variable once, when it starts.
  if (!request.max_connections.empty()) {
    // NOLINTNEXTLINE(concurrency-mt-unsafe)
    setenv(kMaxConnectionsVariable, request.max_connections.c_str(), /*overwrite=*/0);
  }
  const Result<int> gpus = CountGpus();
  if (!gpus.ok()) return gpus.error();
  Result<std::optional<int>> gpu = ChooseGpu(request, *gpus, local_rank);
#ifndef ET_CUDA
  if (!gpu.ok()) return UsageError("this build has no CUDA, so " + gpu.error().message);
#endif
  return gpu;
}

}  // namespace

Result<std::string> FindGpu(const DeviceRequest& request, int local_rank) {
  const Result<std::optional<int>> gpu = FindGpuIndex(request, local_rank);
  if (!gpu.ok()) return gpu.error();
#ifdef ET_CUDA
  // NCCL lets ranks share a GPU if it takes them to be on different hosts.
  const char* const host = std::getenv("NCCL_HOSTID");  // NOLINT(concurrency-mt-unsafe)
  if (*gpu) {
    return OnGpu([&]() -> Result<std::string> {
      return CudaDeviceUuid(**gpu) + (host != nullptr ? host : "");
    });
  }
#endif
  return std::string();
}

Result<Platform> OpenPlatform(const DeviceRequest& request, int local_rank) {
  const Result<std::optional<int>> gpu = FindGpuIndex(request, local_rank);
  if (!gpu.ok()) return gpu.error();
#ifdef ET_CUDA
  if (const std::optional<int> index = *gpu) {
    if (const Status fits = CheckNcclVersion(); !fits.ok()) return fits.error();
    return OnGpu([&]() -> Result<Platform> {
      Platform platform{MakeCudaDevice(*index, request.allows_tf32), CudaDeviceUuid(*index)};
      platform.computes_results = ComputesResults(*platform.device);
      return platform;
    });
  }
#endif
  return Platform{std::make_unique<CpuDevice>()};
}

std::unique_ptr<CommBackend> Platform::MakeBackend(const Rendezvous& rendezvous,
                                                   [[maybe_unused]] bool needs_host) const {
#ifdef ET_CUDA
  if (!gpu.empty()) {
    return MakeNcclBackend({MakeNcclGroupFactory(rendezvous, device->compute_device()),
                            device->compute_device(), rendezvous.identity().rank,
                            rendezvous.timeout(),
                            needs_host ? MakeGlooBackend(rendezvous) : nullptr});
  }
#endif
  return MakeGlooBackend(rendezvous);
}

}  // namespace et
