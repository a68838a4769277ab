// The CUDA runtime's devices, errors and versions. Each device looks like an H100.

#include <cuda_runtime_api.h>

#include <cstdio>
#include <cstdlib>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "gpu.h"

using et::standin::CurrentDevice;
using et::standin::Gpu;
using et::standin::Setting;

namespace {

// The machine's numbers of the devices that this process sees.
std::vector<int> VisibleDevices() {
  const auto count = static_cast<int>(Setting("DEVICES", 8));
  const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");  // NOLINT(concurrency-mt-unsafe)
  std::vector<int> devices;
  for (int device = 0; visible == nullptr && device < count; ++device) devices.push_back(device);
  std::istringstream list(visible == nullptr ? "" : visible);
  for (int device = 0; list >> device && device >= 0 && device < count; list.ignore()) {
    devices.push_back(device);
  }
  return devices;
}

int Major() { return static_cast<int>(Setting("MAJOR", 9)); }

constexpr int kSharedMemory = 227 << 10;
constexpr int kMultiprocessors = 132;

}  // namespace

cudaError_t cudaGetDeviceCount(int* count) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe): as a driver does, it reads this only as it starts.
  static const char* limit = std::getenv("CUDA_DEVICE_MAX_CONNECTIONS");
  if (limit != nullptr) Gpu::Get().Log(std::string("connections ") + std::exchange(limit, nullptr));
  *count = 0;
  if (const auto error = Setting("START_ERROR", 0)) return static_cast<cudaError_t>(error);
  *count = static_cast<int>(VisibleDevices().size());
  return *count > 0 ? cudaSuccess : cudaErrorNoDevice;
}

cudaError_t cudaGetDevice(int* device) {
  *device = CurrentDevice();
  return cudaSuccess;
}

cudaError_t cudaSetDevice(int device) {
  if (device < 0 || device >= std::ssize(VisibleDevices())) return cudaErrorInvalidDevice;
  Gpu::Get().OpenContext(CurrentDevice() = device);
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device) {
  const std::vector<int> devices = VisibleDevices();
  if (device < 0 || device >= std::ssize(devices)) return cudaErrorInvalidDevice;
  cudaDeviceProp& its = *properties = {};
  std::snprintf(its.name, sizeof(its.name), "stand-in");
  its.uuid.bytes[0] = static_cast<char>(devices[device] + 1);
  its.totalGlobalMem = Gpu::Get().total_bytes();
  its.major = Major();
  its.multiProcessorCount = kMultiprocessors;
  its.warpSize = 32;
  its.maxThreadsPerBlock = its.maxThreadsDim[0] = its.maxThreadsDim[1] = 1024;
  its.maxThreadsDim[2] = 64;
  its.maxGridSize[0] = 0x7fffffff;
  its.maxGridSize[1] = its.maxGridSize[2] = 0xffff;
  its.maxThreadsPerMultiProcessor = 2048;
  its.maxBlocksPerMultiProcessor = 32;
  its.regsPerBlock = its.regsPerMultiprocessor = 64 << 10;
  its.sharedMemPerBlock = 48 << 10;
  its.sharedMemPerBlockOptin = its.sharedMemPerMultiprocessor = kSharedMemory;
  its.l2CacheSize = 50 << 20;
  its.unifiedAddressing = its.cooperativeLaunch = 1;
  return cudaSuccess;
}

cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr attribute, int /*device*/) {
  switch (attribute) {
    case cudaDevAttrComputeCapabilityMajor:
      *value = Major();
      break;
    case cudaDevAttrMultiProcessorCount:
      *value = kMultiprocessors;
      break;
    case cudaDevAttrMaxSharedMemoryPerBlock:
    case cudaDevAttrMaxSharedMemoryPerBlockOptin:
    case cudaDevAttrMaxSharedMemoryPerMultiprocessor:
      *value = kSharedMemory;
      break;
    case cudaDevAttrWarpSize:
      *value = 32;
      break;
    case cudaDevAttrMaxGridDimX:
      *value = 0x7fffffff;
      break;
    case cudaDevAttrMaxThreadsPerBlock:
    case cudaDevAttrMaxThreadsPerMultiProcessor:
      *value = 1024;
      break;
    default:
      *value = 0;
  }
  return cudaSuccess;
}

cudaError_t cudaDeviceGetPCIBusId(char* id, int length, int device) {
  std::snprintf(id, length, "0000:%02x:00.0", device);
  return cudaSuccess;
}

cudaError_t cudaDeviceCanAccessPeer(int* can, int /*device*/, int /*peer*/) {
  *can = 0;
  return cudaSuccess;
}

cudaError_t cudaRuntimeGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = CUDART_VERSION;
  return cudaSuccess;
}

cudaError_t cudaGetLastError() { return cudaSuccess; }
cudaError_t cudaPeekAtLastError() { return cudaSuccess; }
