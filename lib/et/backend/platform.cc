#include "et/backend/platform.h"

#include <fmt/format.h>
#include <torch/headeronly/version.h>

#include "et/backend/gloo_backend.h"
#include "et/backend/rendezvous.h"

#ifdef ET_CUDA
#include "et/backend/cuda/cuda_device.h"
#include "et/backend/cuda/nccl_group.h"
#include "et/backend/nccl_backend.h"
#endif

namespace et {

#ifdef ET_CUDA

int GpuCount() { return CudaDeviceCount(); }

std::string PlatformVersions() {
  return fmt::format("LibTorch {}\nCUDA {}\nNCCL {}\nBackends: Gloo on the CPU, NCCL on CUDA",
                     TORCH_VERSION, CudaVersion(), NcclVersion());
}

#else

int GpuCount() { return 0; }

std::string PlatformVersions() {
  return fmt::format("LibTorch {}\nCUDA none\nNCCL none\nBackends: Gloo on the CPU", TORCH_VERSION);
}

#endif

Result<Platform> OpenPlatform(const DeviceRequest& request, int local_rank) {
  const Result<std::optional<int>> gpu =
      ChooseGpu(request, request.kind == DeviceRequest::Kind::kCpu ? 0 : GpuCount(), local_rank);
#ifdef ET_CUDA
  if (!gpu.ok()) return gpu.error();
  if (const std::optional<int> index = *gpu) {
    if (const Status fits = CheckNcclVersion(); !fits.ok()) return fits.error();
    return Guarded([&]() -> Result<Platform> {
      return Platform{MakeCudaDevice(*index, request.allows_tf32), CudaDeviceUuid(*index)};
    });
  }
#else
  if (!gpu.ok()) return UsageError("this build has no CUDA, so " + gpu.error().message);
#endif
  return Platform{std::make_unique<CpuDevice>()};
}

std::unique_ptr<CommBackend> Platform::MakeBackend(const Rendezvous& rendezvous) const {
#ifdef ET_CUDA
  if (!gpu.empty()) {
    return MakeNcclBackend({MakeNcclGroupFactory(rendezvous), device->compute_device(),
                            rendezvous.identity().rank, rendezvous.timeout(),
                            MakeGlooBackend(rendezvous)});
  }
#endif
  return MakeGlooBackend(rendezvous);
}

}  // namespace et
