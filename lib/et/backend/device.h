#pragma once

#include <c10/core/Device.h>
#include <c10/core/ScalarType.h>

#include <chrono>
#include <cstdint>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "et/backend/host_allocator.h"
#include "et/base/result.h"
#include "et/driver/request.h"
#include "et/program/kernel_switches.h"
#include "et/trace/dtype.h"

namespace et {

struct DeviceMemory {
  std::int64_t available = 0;
  std::int64_t peak = 0;  // The peak bytes of tensors, as the allocator counts them.
};

// The CPU or GPU that a replay computes on. Work on one stream runs in order, possibly after the
// call that queued it has returned. Only Synchronize makes the host wait.
class Device {
 public:
  Device() { InstallHostAllocator(); }
  virtual ~Device() = default;

  virtual std::string Name() const = 0;
  // Returns where to put a tensor whose recorded device is "cpu", "cuda:3", "meta", ...
  c10::Device Place(std::string_view recorded) const;
  // Makes Place keep CPU tensors on the CPU rather than this device. Use it for a GPU job.
  void KeepHostTensors() { keeps_host_tensors_ = true; }
  virtual c10::Device compute_device() const = 0;

  virtual void Seed(std::uint64_t seed) = 0;
  virtual void Apply(const KernelSwitches& /*switches*/) {}
  // Zeroes all later allocations, so that memory which an operator leaves unwritten is the same in
  // every run.
  virtual void ZeroAllocations() { ZeroHostAllocations(); }

  // Whether the device runs work asynchronously. Only an asynchronous device has streams.
  bool queues_work() const { return compute_device().is_cuda(); }
  // Sends later work, marks and events to `stream`, and makes Synchronize wait for that stream.
  // Streams are numbered from 0.
  virtual void UseStream(int /*stream*/) {}
  // Call this before any stream is used. See Streams::priorities.
  virtual void SetPriorities(const std::map<int, int>& /*priorities*/) {}
  virtual void RecordEvent(std::size_t /*event*/) {}
  virtual void WaitForEvent(std::size_t /*event*/) {}

  // Captures the work that `queue` sends to the current stream as a CUDA graph, without running it,
  // and returns a function that launches the graph. Null if the device or the work allows none.
  virtual std::function<void()> Capture(const std::function<void()>& /*queue*/) { return nullptr; }

  // Stores in `slot` the time at which the device finishes the work queued so far.
  virtual void Mark(std::size_t slot) = 0;
  // Returns when all queued work is done. After a failure the device is unusable.
  virtual Status Synchronize() = 0;
  // The time from slot 0 to `slot`. Both must have been marked before the last Synchronize.
  virtual double MicrosecondsTo(std::size_t slot) const = 0;

  virtual std::int64_t AllocatedBytes() const = 0;
  // Returns the device's available and peak memory. Empty if it uses the host's memory.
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

// Returns which of the process's `gpus` visible GPUs to use; empty for the CPU. Too few GPUs are
// left for CheckGpusDiffer to find, because a launcher may show each process only its own GPU.
Result<std::optional<int>> ChooseGpu(const DeviceRequest& request, int gpus, int local_rank);

// Fails if two ranks share a GPU, or if only some ranks have one. `gpus` holds the UUID of each
// rank's GPU, or an empty string for the CPU.
Status CheckGpusDiffer(const std::vector<std::string>& gpus);
// Returns the message "ranks 0 and 1 would share a GPU, but ...", or empty if no ranks would.
std::optional<std::string> FindSharedGpu(const std::vector<std::string>& gpus);

// False if kernels launch but compute nothing, as with the fake CUDA libraries in tests/standin.
bool ComputesResults(const Device& device);

// Maps quantized dtypes to plain integers of the same size, since a trace holds no scales.
c10::ScalarType ScalarTypeOf(DType dtype);

}  // namespace et
