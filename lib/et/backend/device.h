#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>

#include <chrono>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "et/backend/host_allocator.h"
#include "et/base/result.h"
#include "et/driver/device_request.h"
#include "et/program/kernel_switches.h"
#include "et/trace/dtype.h"

namespace et {

struct DeviceMemory {
  std::int64_t available = 0;
  std::int64_t peak = 0;  // Of tensors, as the allocator counts them.
};

// Where a replay computes. Work on one stream is queued in order, and may run after the call that
// queued it has returned. Only Synchronize makes the host wait.
class Device {
 public:
  Device() { TypeHostMemoryErrors(); }
  virtual ~Device() = default;

  virtual std::string Name() const = 0;
  // Where a tensor goes that the trace places on `recorded`: "cpu", "cuda:3", "meta", ...
  c10::Device Place(std::string_view recorded) const;
  // For a job that ran on a GPU. Without this call, host tensors move to the device too.
  void KeepHostTensors() { keeps_host_tensors_ = true; }
  virtual c10::Device compute_device() const = 0;

  virtual void Seed(std::uint64_t seed) = 0;
  virtual void Apply(const KernelSwitches& /*switches*/) {}
  // From now on, what an operator leaves unwritten is the same in every run.
  virtual void ZeroAllocations() { ZeroHostAllocations(); }

  // Whether work may run after its call has returned. Only such a device has streams.
  bool queues_work() const { return compute_device().is_cuda(); }
  // Later work, marks and events go to this stream, and Synchronize waits for it. The first is 0.
  virtual void UseStream(int /*stream*/) {}
  virtual void RecordEvent(std::size_t /*event*/) {}
  virtual void WaitForEvent(std::size_t /*event*/) {}

  // Notes in `slot` the time at which the device gets this far.
  virtual void Mark(std::size_t slot) = 0;
  // Returns when all queued work is done. After a failure the device is unusable.
  virtual Status Synchronize() = 0;
  // From slot 0 to `slot`. Both must have been marked before the last Synchronize.
  virtual double MicrosecondsTo(std::size_t slot) const = 0;

  virtual std::int64_t AllocatedBytes() const = 0;
  // Empty for a device that has no memory but the host's.
  virtual std::optional<DeviceMemory> OwnMemory() const { return std::nullopt; }

 private:
  bool keeps_host_tensors_ = false;
};

class CpuDevice : public Device {
 public:
  std::string Name() const override;
  c10::Device compute_device() const override { return c10::kCPU; }
  void Seed(std::uint64_t seed) override;
  void Apply(const KernelSwitches& switches) override;
  void Mark(std::size_t slot) override;
  Status Synchronize() override { return Ok(); }
  double MicrosecondsTo(std::size_t slot) const override;
  std::int64_t AllocatedBytes() const override;

 private:
  std::vector<std::chrono::steady_clock::time_point> marks_;
};

// The GPU for a process that sees `gpus` of them; empty for the CPU. A launcher may show each
// process a GPU of its own, so only CheckGpusDiffer can tell that there are too few.
Result<std::optional<int>> ChooseGpu(const DeviceRequest& request, int gpus, int local_rank);

// `gpus` holds, for each rank, a name that no other GPU has, or nothing for the CPU.
Status CheckGpusDiffer(const std::vector<std::string>& gpus);
// "ranks 0 and 1 would share a GPU, but ...", if any would.
std::optional<std::string> FindSharedGpu(const std::vector<std::string>& gpus);

// False where kernels are launched and do nothing, as under stand-in libraries.
bool ComputesResults(const Device& device);

// Quantized types come out as plain integers of their size, since a trace holds no scales.
c10::ScalarType ScalarTypeOf(DType dtype);

}  // namespace et
