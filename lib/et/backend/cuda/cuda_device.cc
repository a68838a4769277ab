#include "et/backend/cuda/cuda_device.h"

#include <ATen/Context.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAStream.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <span>

namespace et {
namespace {

cudaDeviceProp PropertiesOf(int index) {
  cudaDeviceProp properties{};
  C10_CUDA_CHECK(cudaGetDeviceProperties(&properties, index));
  return properties;
}

class CudaDevice : public Device {
 public:
  explicit CudaDevice(c10::DeviceIndex index)
      : index_(index),
        name_(fmt::format("CUDA device {}, {}", int{index},
                          std::string_view(PropertiesOf(index).name))),
        stream_(c10::cuda::getCurrentCUDAStream(index).stream()) {}
  CudaDevice(const CudaDevice&) = delete;
  CudaDevice& operator=(const CudaDevice&) = delete;
  ~CudaDevice() override {
    for (cudaEvent_t event : events_) {
      if (event != nullptr) cudaEventDestroy(event);
    }
  }

  std::string Name() const override { return name_; }
  c10::Device compute_device() const override { return {c10::kCUDA, index_}; }

  void Seed(std::uint64_t seed) override {
    CpuDevice().Seed(seed);
    at::Generator random_numbers = at::cuda::detail::getDefaultCUDAGenerator(index_);
    random_numbers.set_current_seed(seed);
  }

  void Mark(std::size_t slot) override {
    if (slot >= events_.size()) events_.resize(slot + 1);
    if (events_[slot] == nullptr) C10_CUDA_CHECK(cudaEventCreate(&events_[slot]));
    C10_CUDA_CHECK(cudaEventRecord(events_[slot], stream_));
  }

  // Not the whole device: a collective in flight may need this rank to go on first.
  Status Synchronize() override {
    const cudaError_t error = cudaStreamSynchronize(stream_);
    if (error != cudaSuccess) return TraceError(cudaGetErrorString(error));
    return Ok();
  }

  double MicrosecondsTo(std::size_t slot) const override {
    float milliseconds = 0;
    C10_CUDA_CHECK(cudaEventElapsedTime(&milliseconds, events_.front(), events_.at(slot)));
    return 1000.0 * milliseconds;
  }

  std::int64_t AllocatedBytes() const override { return Allocations().current; }

  std::optional<DeviceMemory> OwnMemory() const override {
    std::size_t available = 0;
    std::size_t total = 0;
    if (cudaMemGetInfo(&available, &total) != cudaSuccess) available = 0;
    return DeviceMemory{static_cast<std::int64_t>(available), Allocations().peak};
  }

 private:
  c10::CachingAllocator::Stat Allocations() const {
    return c10::cuda::CUDACachingAllocator::getDeviceStats(index_)
        .allocated_bytes[static_cast<std::size_t>(c10::CachingAllocator::StatType::AGGREGATE)];
  }

  c10::DeviceIndex index_;
  std::string name_;
  cudaStream_t stream_;
  std::vector<cudaEvent_t> events_;
};

}  // namespace

// c10's count warns where there is no driver, which for this program is no fault.
int CudaDeviceCount() {
  int count = 0;
  return cudaGetDeviceCount(&count) == cudaSuccess ? count : 0;
}

std::string CudaVersion() {
  return fmt::format("{}.{}", CUDART_VERSION / 1000, CUDART_VERSION % 1000 / 10);
}

std::string CudaDeviceUuid(int index) {
  const cudaUUID_t uuid = PropertiesOf(index).uuid;
  return fmt::format("{:02x}", fmt::join(std::as_bytes(std::span(uuid.bytes)), ""));
}

std::unique_ptr<Device> MakeCudaDevice(int index, bool allows_tf32) {
  const auto device = static_cast<c10::DeviceIndex>(index);
  at::globalContext().lazyInitDevice(c10::kCUDA);
  c10::cuda::set_device(device);
  // cuDNN's convolutions use TF32 by default, and did in the job too.
  if (allows_tf32) at::globalContext().setAllowTF32CuBLAS(true);
  return std::make_unique<CudaDevice>(device);
}

}  // namespace et
