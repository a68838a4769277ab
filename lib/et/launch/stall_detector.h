#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <utility>

namespace et {

// Tells for how long a count of progress has stood still. Whoever watches ranks or the store
// polls through one.
class StallDetector {
 public:
  using Clock = std::chrono::steady_clock;

  explicit StallDetector(std::function<Clock::time_point()> now = Clock::now)
      : now_(std::move(now)) {}

  // Notes the count as it is now, and returns whether it has not changed for longer than `limit`.
  bool HasStalled(std::uint64_t ticks, std::chrono::milliseconds limit) {
    // Polls are far more frequent. A longer gap means that the whole job was suspended.
    constexpr std::chrono::seconds kLongestGap(1);
    const Clock::time_point last = std::exchange(last_poll_, now_());
    longest_gap_ = std::max(longest_gap_, last_poll_ - last);
    still_ += std::min<Clock::duration>(last_poll_ - last, kLongestGap);
    if (std::exchange(ticks_, ticks) != ticks) still_ = {};
    return still_ > limit;
  }

  // For how long the watcher itself was kept from running.
  std::chrono::milliseconds longest_gap() const {
    return std::chrono::duration_cast<std::chrono::milliseconds>(longest_gap_);
  }

 private:
  std::function<Clock::time_point()> now_;
  std::uint64_t ticks_ = 0;
  Clock::time_point last_poll_ = now_();
  Clock::duration still_{};
  Clock::duration longest_gap_{};
};

}  // namespace et
