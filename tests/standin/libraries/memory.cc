// The CUDA runtime's memory.

#include <cuda_runtime_api.h>

#include <cstdlib>
#include <cstring>
#include <map>
#include <mutex>
#include <string>

#include "gpu.h"

using et::standin::Gpu;

namespace {

struct PinnedMemory {
  std::mutex mutex;
  std::map<const char*, std::size_t> blocks;
};

PinnedMemory& Pinned() {
  static auto* const pinned = new PinnedMemory;
  return *pinned;
}

bool IsPinned(const void* address) {
  const std::scoped_lock lock(Pinned().mutex);
  const auto* const byte = static_cast<const char*>(address);
  const auto after = Pinned().blocks.upper_bound(byte);
  return after != Pinned().blocks.begin() &&
         byte < std::prev(after)->first + std::prev(after)->second;
}

std::string KindOf(const void* address) {
  if (Gpu::Get().Owns(address)) return "device";
  return IsPinned(address) ? "pinned" : "host";
}

}  // namespace

cudaError_t cudaMalloc(void** memory, size_t bytes) {
  *memory = Gpu::Get().Allocate(bytes);
  return *memory != nullptr || bytes == 0 ? cudaSuccess : cudaErrorMemoryAllocation;
}

cudaError_t cudaFree(void* memory) {
  Gpu::Get().Free(memory);
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(size_t* available, size_t* total) {
  *available = Gpu::Get().FreeBytes();
  *total = Gpu::Get().total_bytes();
  return cudaSuccess;
}

cudaError_t cudaHostAlloc(void** memory, size_t bytes, unsigned /*flags*/) {
  if (posix_memalign(memory, 4096, bytes) != 0) return cudaErrorMemoryAllocation;
  const std::scoped_lock lock(Pinned().mutex);
  Pinned().blocks[static_cast<char*>(*memory)] = bytes;
  return cudaSuccess;
}

cudaError_t cudaFreeHost(void* memory) {
  const std::scoped_lock lock(Pinned().mutex);
  Pinned().blocks.erase(static_cast<char*>(memory));
  std::free(memory);
  return cudaSuccess;
}

cudaError_t cudaPointerGetAttributes(cudaPointerAttributes* attributes, const void* address) {
  *attributes = {IsPinned(address) ? cudaMemoryTypeHost : cudaMemoryTypeUnregistered};
  if (Gpu::Get().Owns(address)) attributes->type = cudaMemoryTypeDevice;
  return cudaGetDevice(&attributes->device);
}

cudaError_t cudaMemcpyAsync(void* to, const void* from, size_t bytes, cudaMemcpyKind /*kind*/,
                            cudaStream_t stream) {
  Gpu& gpu = Gpu::Get();
  gpu.Copy(stream, KindOf(from) + ">" + KindOf(to) + " " + std::to_string(bytes));
  if (gpu.copies_are_real() || (!gpu.Owns(from) && !gpu.Owns(to))) {
    std::memmove(to, from, bytes);
  } else if (!gpu.Owns(to)) {
    std::memset(to, 0, bytes);
  }
  return cudaSuccess;
}

cudaError_t cudaMemcpy(void* to, const void* from, size_t bytes, cudaMemcpyKind kind) {
  cudaMemcpyAsync(to, from, bytes, kind, nullptr);
  return cudaStreamSynchronize(nullptr);
}

cudaError_t cudaMemsetAsync(void* to, int value, size_t bytes, cudaStream_t stream) {
  Gpu::Get().Copy(stream, "constant>device " + std::to_string(bytes));
  if (Gpu::Get().copies_are_real()) std::memset(to, value, bytes);
  return cudaSuccess;
}

cudaError_t cudaMemset(void* to, int value, size_t bytes) {
  return cudaMemsetAsync(to, value, bytes, nullptr);
}
