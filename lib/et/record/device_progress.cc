#include "et/record/device_progress.h"

#include <c10/core/DeviceGuard.h>

#include <utility>

namespace et {

void DeviceProgress::Mark(std::int64_t call, c10::Stream stream, bool is_awaited) {
  // CUDA lets the host get about a thousand launches ahead, so older events have been reached.
  constexpr std::size_t kMostEntries = 1024;
  // A query may block in a hung driver, and the job must not wait for that.
  const std::unique_lock lock(lock_, std::try_to_lock);
  if (!lock) return;
  c10::Event event(stream.device_type());
  if (entries_.size() == kMostEntries) {
    Entry& oldest = entries_.front();
    if (oldest.stream.device() == stream.device()) event = std::move(oldest.event);
    entries_.pop_front();
  }
  event.record(stream);
  entries_.push_back({call, stream, is_awaited, std::move(event)});
}

// DDP waits in C++, which leaves no mark. So if the GPU stands still at no awaited call, it is
// taken to wait for the last call that it has started and that Python has not waited for.
std::optional<std::int64_t> DeviceProgress::FindUnfinished() {
  const std::scoped_lock lock(lock_);
  const Entry* in_flight = nullptr;
  for (const Entry& entry : entries_) {
    const c10::DeviceGuard on_its_gpu(entry.stream.device());
    if (!entry.event.query()) {
      if (entry.is_awaited) return entry.call;
      if (in_flight != nullptr) return in_flight->call;
    } else if (!entry.is_awaited) {
      in_flight = &entry;
    } else if (in_flight != nullptr && entry.call >= in_flight->call) {
      in_flight = nullptr;
    }
  }
  if (in_flight == nullptr || in_flight->stream.query()) return std::nullopt;
  return in_flight->call;
}

}  // namespace et
