// The CUDA runtime's kernels, and the hooks by which compiled code registers and launches them.

#include <cuda_runtime_api.h>

#include <unordered_map>

#include "gpu.h"

using et::standin::Gpu;

namespace {

// Filled while the libraries are loaded.
std::unordered_map<const void*, const char*>& KernelNames() {
  static auto* const names = new std::unordered_map<const void*, const char*>;
  return *names;
}

struct CallConfiguration {
  dim3 grid;
  dim3 block;
  size_t shared_bytes = 0;
  void* stream = nullptr;
};

thread_local CallConfiguration pushed;

cudaError_t Launch(const void* kernel, cudaStream_t stream) {
  const auto name = KernelNames().find(kernel);
  Gpu::Get().Launch(stream, name == KernelNames().end() ? "unnamed" : name->second);
  return cudaSuccess;
}

}  // namespace

// NOLINTBEGIN(bugprone-reserved-identifier)
ET_SUCCEEDS(__cudaRegisterFatBinaryEnd)
ET_SUCCEEDS(__cudaRegisterVar)
ET_SUCCEEDS(__cudaUnregisterFatBinary)

extern "C" {

void* __cudaRegisterFatBinary(void* binary) { return binary; }

void __cudaRegisterFunction(void* /*binary*/, const void* kernel, const char* name) {
  KernelNames()[kernel] = name;
}

unsigned __cudaPushCallConfiguration(dim3 grid, dim3 block, size_t shared_bytes, void* stream) {
  pushed = {grid, block, shared_bytes, stream};
  return 0;
}

cudaError_t __cudaPopCallConfiguration(dim3* grid, dim3* block, size_t* shared_bytes,
                                       void** stream) {
  *grid = pushed.grid;
  *block = pushed.block;
  *shared_bytes = pushed.shared_bytes;
  *stream = pushed.stream;
  return cudaSuccess;
}

cudaError_t __cudaGetKernel(const void** handle, const void* kernel) {
  *handle = kernel;
  return cudaSuccess;
}

cudaError_t __cudaLaunchKernel(const void* kernel, dim3 /*grid*/, dim3 /*block*/,
                               void** /*arguments*/, size_t /*shared_bytes*/, cudaStream_t stream) {
  return Launch(kernel, stream);
}

}  // extern "C"
// NOLINTEND(bugprone-reserved-identifier)

cudaError_t cudaLaunchKernel(const void* kernel, dim3 /*grid*/, dim3 /*block*/,
                             void** /*arguments*/, size_t /*shared_bytes*/, cudaStream_t stream) {
  return Launch(kernel, stream);
}

cudaError_t cudaLaunchCooperativeKernel(const void* kernel, dim3 /*grid*/, dim3 /*block*/,
                                        void** /*arguments*/, size_t /*shared_bytes*/,
                                        cudaStream_t stream) {
  return Launch(kernel, stream);
}

cudaError_t cudaLaunchKernelExC(const cudaLaunchConfig_t* configuration, const void* kernel,
                                void** /*arguments*/) {
  return Launch(kernel, configuration->stream);
}

cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* attributes, const void* /*kernel*/) {
  *attributes = {};
  attributes->maxThreadsPerBlock = 1024;
  attributes->numRegs = 32;
  attributes->ptxVersion = attributes->binaryVersion = 90;
  return cudaSuccess;
}

cudaError_t cudaFuncSetAttribute(const void* /*kernel*/, cudaFuncAttribute /*attribute*/,
                                 int /*value*/) {
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessor(int* blocks, const void* /*kernel*/,
                                                          int /*block_size*/,
                                                          size_t /*shared_bytes*/) {
  *blocks = 2;
  return cudaSuccess;
}

cudaError_t cudaOccupancyMaxActiveBlocksPerMultiprocessorWithFlags(int* blocks, const void* kernel,
                                                                   int block_size,
                                                                   size_t shared_bytes,
                                                                   unsigned /*flags*/) {
  return cudaOccupancyMaxActiveBlocksPerMultiprocessor(blocks, kernel, block_size, shared_bytes);
}
