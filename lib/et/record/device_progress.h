#pragma once

#include <c10/core/Event.h>
#include <c10/core/Stream.h>

#include <cstdint>
#include <deque>
#include <mutex>
#include <optional>

namespace et {

// Finds the collective that a rank's GPU is stuck in. NCCL does not block the host, so a hung rank
// stands still later, as in item(). An event after each call and wait shows how far the GPU got.
// Events are queried only after a stall, and never while a CUDA graph is captured. Thread-safe.
class DeviceProgress {
 public:
  // Call after the rank has issued `call` on `stream`, or has told that stream to wait for it.
  // `is_awaited` says that the stream gets past this point only once the call has ended.
  void Mark(std::int64_t call, c10::Stream stream, bool is_awaited);
  std::optional<std::int64_t> FindUnfinished();

 private:
  struct Entry {
    std::int64_t call = 0;
    c10::Stream stream;
    bool is_awaited = false;
    c10::Event event;
  };

  std::mutex lock_;
  std::deque<Entry> entries_;
};

}  // namespace et
