#include <ATen/detail/CUDAHooksInterface.h>
#include <c10/core/impl/DeviceGuardImplInterface.h>
#include <torch/csrc/distributed/c10d/reducer_timer.hpp>

#include <array>
#include <atomic>
#include <memory>
#include <string>
#include <utility>

#include "et/dry_run/dry_run.h"
#include "et/dry_run/gpu_memory.h"
#include "et/dry_run/kernel_choice.h"
#include "et/dry_run/memory.h"
#include "et/dry_run/random.h"

namespace et::dry_run {
namespace {

c10::DeviceIndex gpu_count = 1;
std::atomic<bool> are_gpus_shown = false;
std::atomic<c10::StreamId> last_stream = 0;
thread_local c10::DeviceIndex current_gpu = 0;
thread_local std::array<c10::StreamId, 128> current_streams = {};  // By device.

// Emulates CUDA devices. A kernel ends before its call returns, so streams and events never wait.
struct AbsentGpuGuard : c10::impl::DeviceGuardImplInterface {
  static c10::Stream StreamOf(c10::Device device, c10::StreamId id) {
    return c10::Stream(c10::Stream::UNSAFE, {c10::kCUDA, IndexOf(device)}, id);
  }
  static c10::DeviceIndex IndexOf(c10::Device device) {
    return device.has_index() ? device.index() : current_gpu;
  }

  c10::DeviceType type() const override { return c10::kCUDA; }
  c10::DeviceIndex deviceCount() const noexcept override { return gpu_count; }
  c10::Device getDevice() const override { return {c10::kCUDA, current_gpu}; }
  void setDevice(c10::Device device) const override {
    TORCH_CHECK(device.index() < gpu_count, "invalid device ordinal: a host has ",
                static_cast<int>(gpu_count), " GPUs in this dry run; see LOCAL_WORLD_SIZE");
    uncheckedSetDevice(device);
  }
  void uncheckedSetDevice(c10::Device device) const noexcept override {
    current_gpu = IndexOf(device);
  }
  c10::Device exchangeDevice(c10::Device device) const override {
    const c10::Device before = getDevice();
    setDevice(device);
    return before;
  }

  c10::Stream getStream(c10::Device device) const override {
    return StreamOf(device, current_streams.at(IndexOf(device)));
  }
  c10::Stream getDefaultStream(c10::Device device) const override { return StreamOf(device, 0); }
  c10::Stream getNewStream(c10::Device device, int /*priority*/) const override {
    return StreamOf(device, ++last_stream);
  }
  c10::Stream getStreamFromGlobalPool(c10::Device device, bool /*is_urgent*/) const override {
    return getNewStream(device, 0);
  }
  c10::Stream exchangeStream(c10::Stream stream) const override {
    return StreamOf(stream.device(),
                    std::exchange(current_streams.at(IndexOf(stream.device())), stream.id()));
  }

  void record(void** event, const c10::Stream& /*stream*/, c10::DeviceIndex /*device*/,
              c10::EventFlag /*flag*/) const override {
    *event = &gpu_count;  // Any pointer that is not null will do.
  }
  void block(void* /*event*/, const c10::Stream& /*stream*/) const override {}
  bool queryEvent(void* /*event*/) const override { return true; }
  bool queryStream(const c10::Stream& /*stream*/) const override { return true; }
  void synchronizeStream(const c10::Stream& /*stream*/) const override {}
  void synchronizeEvent(void* /*event*/) const override {}
  void synchronizeDevice(c10::DeviceIndex /*device*/) const override {}
  double elapsedTime(void* /*start*/, void* /*end*/, c10::DeviceIndex /*device*/) const override {
    return 1;  // Not 0, because scripts divide by the elapsed time.
  }
};

struct AbsentGpuHooks : at::CUDAHooksInterface {
  void init() const override {}
  bool isBuilt() const override { return are_gpus_shown; }
  bool isAvailable() const override { return are_gpus_shown; }
  bool hasCUDA() const override { return are_gpus_shown; }
  bool hasPrimaryContext(c10::DeviceIndex /*device*/) const override { return true; }
  int getNumGPUs() const override { return are_gpus_shown ? gpu_count : 0; }
  c10::DeviceIndex deviceCount() const override {
    return static_cast<c10::DeviceIndex>(getNumGPUs());
  }
  c10::DeviceIndex current_device() const override { return current_gpu; }
  c10::DeviceIndex getCurrentDevice() const override { return current_gpu; }
  void deviceSynchronize(c10::DeviceIndex /*device*/) const override {}
  bool isPinnedPtr(const void* data) const override { return IsPinned(data); }
  c10::Allocator* getPinnedMemoryAllocator() const override { return UnbackedAllocator(); }
  c10::Allocator* getCUDADeviceAllocator() const override { return GpuAllocator(); }
  const at::Generator& getDefaultGenerator(c10::DeviceIndex device) const override {
    return DefaultGpuGenerator(device < 0 ? current_gpu : device);
  }
  at::Generator getNewGenerator(c10::DeviceIndex device) const override {
    return NewGpuGenerator(device);
  }
  bool compiledWithCuDNN() const override { return IsCudnnShown(); }
  long versionCuDNN() const override { return 90000; }  // NOLINT(google-runtime-int)
  std::string showConfig() const override { return "  - CUDA: emulated by a dry run\n"; }
  double batchnormMinEpsilonCuDNN() const override { return 0; }
};

struct NoTimer : c10d::Timer {
  std::optional<std::int64_t> measureDifference(Event /*start*/, Event /*end*/) override {
    return std::nullopt;
  }
};

}  // namespace

void StandInForGpus(int count) {
  gpu_count = static_cast<c10::DeviceIndex>(count);
  const c10::impl::DeviceGuardImplRegistrar registrar(c10::kCUDA, new AbsentGpuGuard);
  c10::SetAllocator(c10::kCUDA, GpuAllocator(), kHighestAllocatorPriority);
  // PyTorch picks its CUDA hooks object on import and has no way to change it. That object has no
  // data members, so construct ours on top of it.
  static_assert(sizeof(AbsentGpuHooks) == sizeof(at::CUDAHooksInterface));
  // NOLINTNEXTLINE(cppcoreguidelines-pro-type-const-cast)
  new (const_cast<at::CUDAHooksInterface*>(&at::detail::getCUDAHooks())) AbsentGpuHooks;
  // DDP's default timer would create real CUDA events.
  c10d::TimerRegistry()->Register(
      c10::kCUDA, [](c10::Device /*device*/) { return std::make_unique<NoTimer>(); },
      c10::REGISTRY_PREFERRED);
}

void ShowGpus(bool are_shown) { are_gpus_shown = are_shown; }

}  // namespace et::dry_run
