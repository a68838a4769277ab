#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Stream.h>

#include <cstddef>
#include <optional>
#include <unordered_set>

namespace et {

// Copies a few bytes of GPU storages to pinned memory, in the order of the job's own streams. It
// never waits for the GPU before Finish: a wait in the middle of a step could deadlock a pipeline.
class DeviceSamples {
 public:
  // While any thread captures a CUDA graph, no sample is taken, as it would become part of that.
  static void SetCapturing(bool is_capturing);

  // Queues a copy on `stream`, and returns its slot. Empty if it may not, or all slots are used.
  std::optional<std::size_t> Take(const void* data, std::size_t bytes, c10::Stream stream);
  // Waits for the copies, and returns false if the GPU does not get to them.
  bool Finish() const;
  bool AreEqual(std::size_t slot, std::size_t other, std::size_t bytes) const;

 private:
  at::Tensor slots_;
  std::size_t used_ = 0;
  std::unordered_set<c10::Stream> streams_;
};

}  // namespace et
