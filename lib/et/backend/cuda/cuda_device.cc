#include "et/backend/cuda/cuda_device.h"

#include <ATen/Context.h>
#include <ATen/cuda/CUDAGeneratorImpl.h>
#include <ATen/cuda/CUDAGraph.h>
#include <c10/cuda/CUDACachingAllocator.h>
#include <c10/cuda/CUDAFunctions.h>
#include <c10/cuda/CUDAGuard.h>
#include <c10/cuda/CUDAStream.h>
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <cstdlib>
#include <filesystem>
#include <span>
#include <tuple>

#include "et/base/text.h"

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
        streams_({c10::cuda::getCurrentCUDAStream(index)}),
        stream_(streams_.front().stream()) {}
  CudaDevice(const CudaDevice&) = delete;
  CudaDevice& operator=(const CudaDevice&) = delete;
  ~CudaDevice() override {
    for (const std::vector<cudaEvent_t>* events : {&marks_, &events_}) {
      for (cudaEvent_t event : *events) {
        if (event != nullptr) cudaEventDestroy(event);
      }
    }
  }

  std::string Name() const override { return name_; }
  c10::Device compute_device() const override { return {c10::kCUDA, index_}; }

  void Seed(std::uint64_t seed) override {
    CpuDevice().Seed(seed);
    at::Generator random_numbers = at::cuda::detail::getDefaultCUDAGenerator(index_);
    random_numbers.set_current_seed(seed);
  }

  // Sets PyTorch's global flags. Operators such as conv2d read these flags, so the arguments
  // recorded for their inner calls have no effect.
  void Apply(const KernelSwitches& switches) override {
    at::Context& context = at::globalContext();
    context.setUserEnabledCuDNN(switches.cudnn_enabled.value_or(true));
    context.setBenchmarkCuDNN(switches.cudnn_benchmark.value_or(false));
    context.setDeterministicCuDNN(switches.cudnn_deterministic.value_or(false));
    context.setAllowTF32CuDNN(switches.cudnn_allows_tf32.value_or(true));
    if (switches.matmul_allows_tf32 == true) context.setAllowTF32CuBLAS(true);
    context.setSDPUseFlash(switches.flash_attention.value_or(true));
    context.setSDPUseMemEfficient(switches.efficient_attention.value_or(true));
    context.setSDPUseCuDNN(switches.cudnn_attention.value_or(true));
    context.setSDPUseMath(switches.math_attention.value_or(true));
  }

  // Uses an allocation hook. The caching allocator can't be wrapped, as operators call it directly.
  void ZeroAllocations() override {
    ZeroHostAllocations();
    c10::cuda::CUDACachingAllocator::attachAllocatorTraceTracker([](const auto& entry) {
      if (entry.action_ != std::decay_t<decltype(entry)>::ALLOC) return;
      // NOLINTNEXTLINE(performance-no-int-to-ptr)
      C10_CUDA_CHECK(cudaMemsetAsync(reinterpret_cast<void*>(entry.addr_), 0, entry.size_,
                                     static_cast<cudaStream_t>(entry.stream_)));
    });
  }

  // Creates its own streams, because PyTorch's stream pool wraps around and would hand out streams
  // that NCCL's groups are using.
  void UseStream(int stream) override {
    while (stream >= std::ssize(streams_)) {
      streams_.push_back(NewStream(priorities_[static_cast<int>(streams_.size())]));
    }
    c10::cuda::setCurrentCUDAStream(streams_[stream]);
    stream_ = streams_[stream].stream();
  }

  void SetPriorities(const std::map<int, int>& priorities) override {
    priorities_ = priorities;
    if (priorities_[0] == 0) return;
    C10_CUDA_CHECK(cudaStreamSynchronize(stream_));
    streams_.front() = NewStream(priorities_[0]);
    UseStream(0);
  }

  // The graphs share a memory pool, which is safe because they are launched in the order captured.
  std::function<void()> Capture(const std::function<void()>& queue) override {
    if (!capture_stream_) {
      capture_stream_ = NewStream(0);
      pool_ = at::cuda::graph_pool_handle();
    }
    const c10::cuda::CUDAStreamGuard on_own_stream(*capture_stream_);
    const auto graph = std::make_shared<at::cuda::CUDAGraph>();
    // Other threads, such as NCCL's watchdog, may use CUDA meanwhile.
    graph->capture_begin(pool_, cudaStreamCaptureModeThreadLocal);
    const auto succeeds = [](const std::function<void()>& action) {
      try {
        action();
        return true;
      } catch (const std::exception&) {
        std::ignore = cudaGetLastError();
        return false;
      }
    };
    const bool is_queued = succeeds(queue);
    if (!succeeds([&] { graph->capture_end(); }) || !is_queued) return nullptr;
    return [graph] { graph->replay(); };
  }

  void RecordEvent(std::size_t event) override { Record(events_, event, cudaEventDisableTiming); }
  void WaitForEvent(std::size_t event) override {
    C10_CUDA_CHECK(cudaStreamWaitEvent(stream_, events_.at(event), 0));
  }
  void Mark(std::size_t slot) override { Record(marks_, slot, cudaEventDefault); }

  // Waits for the current stream only. A collective in flight on another stream may not end until
  // this rank has launched more work.
  Status Synchronize() override {
    const cudaError_t error = cudaStreamSynchronize(stream_);
    if (error != cudaSuccess) return TraceError(cudaGetErrorString(error));
    return Ok();
  }

  double MicrosecondsTo(std::size_t slot) const override {
    float milliseconds = 0;
    C10_CUDA_CHECK(cudaEventElapsedTime(&milliseconds, marks_.front(), marks_.at(slot)));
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
  c10::cuda::CUDAStream NewStream(int priority) const {
    cudaStream_t created = nullptr;
    C10_CUDA_CHECK(cudaStreamCreateWithPriority(&created, cudaStreamNonBlocking, priority));
    return c10::cuda::getStreamFromExternal(created, index_);
  }

  void Record(std::vector<cudaEvent_t>& events, std::size_t slot, unsigned flags) {
    if (slot >= events.size()) events.resize(slot + 1);
    if (events[slot] == nullptr) C10_CUDA_CHECK(cudaEventCreateWithFlags(&events[slot], flags));
    C10_CUDA_CHECK(cudaEventRecord(events[slot], stream_));
  }

  c10::CachingAllocator::Stat Allocations() const {
    return c10::cuda::CUDACachingAllocator::getDeviceStats(index_)
        .allocated_bytes[static_cast<std::size_t>(c10::CachingAllocator::StatType::AGGREGATE)];
  }

  c10::DeviceIndex index_;
  std::string name_;
  std::vector<c10::cuda::CUDAStream> streams_;
  cudaStream_t stream_;  // The current stream.
  std::map<int, int> priorities_;
  std::optional<c10::cuda::CUDAStream> capture_stream_;
  at::cuda::MempoolId_t pool_;
  std::vector<cudaEvent_t> marks_;
  std::vector<cudaEvent_t> events_;
};

// Whether a GPU is present despite `error`. A container may have the device files but no driver.
bool SeemsToHaveGpu(cudaError_t error) {
  const char* const visible = std::getenv("CUDA_VISIBLE_DEVICES");  // NOLINT(concurrency-mt-unsafe)
  if (error == cudaErrorNoDevice || (visible != nullptr && IsOneOf(visible, {"", "-1"}))) {
    return false;
  }
  int driver = 0;
  cudaDriverGetVersion(&driver);
  std::error_code ignored;
  return (driver > 0 && error != cudaErrorStubLibrary) ||
         std::filesystem::exists("/dev/nvidiactl", ignored);
}

}  // namespace

// c10's device_count() is not used because it warns if there is no driver, which is normal here.
Result<int> CudaDeviceCount() {
  int count = 0;
  const cudaError_t error = cudaGetDeviceCount(&count);
  if (error == cudaSuccess) return count;
  if (!SeemsToHaveGpu(error)) return 0;
  return MachineError(fmt::format("CUDA {} cannot start: {}; --cpu replays on the CPU",
                                  CudaVersion(), cudaGetErrorString(error)));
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
  if (allows_tf32) at::globalContext().setAllowTF32CuBLAS(true);
  return std::make_unique<CudaDevice>(device);
}

}  // namespace et
