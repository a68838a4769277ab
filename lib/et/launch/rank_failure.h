#pragma once

#include <algorithm>
#include <chrono>
#include <cstdint>
#include <functional>
#include <optional>
#include <utility>

#include "et/base/finding.h"
#include "et/launch/progress.h"

namespace et {

// Detects that a progress counter has stopped changing. Used to watch both ranks and the store.
class StallDetector {
 public:
  using Clock = std::chrono::steady_clock;

  explicit StallDetector(std::function<Clock::time_point()> now = Clock::now)
      : now_(std::move(now)) {}

  // Records the counter's value, and returns whether it has not changed for longer than `limit`.
  bool HasStalled(std::uint64_t ticks, std::chrono::milliseconds limit) {
    // Polls come far more often than once a second. A longer gap means that the whole job was
    // suspended, so at most one second of it counts towards `limit`.
    constexpr std::chrono::seconds kLongestGap(1);
    const Clock::time_point last = std::exchange(last_poll_, now_());
    longest_gap_ = std::max(longest_gap_, last_poll_ - last);
    unchanged_for_ += std::min<Clock::duration>(last_poll_ - last, kLongestGap);
    if (std::exchange(ticks_, ticks) != ticks) unchanged_for_ = {};
    return unchanged_for_ > limit;
  }

  // The longest time between two polls, which shows how long the watcher itself was suspended.
  std::chrono::milliseconds longest_gap() const {
    return std::chrono::duration_cast<std::chrono::milliseconds>(longest_gap_);
  }

 private:
  std::function<Clock::time_point()> now_;
  std::uint64_t ticks_ = 0;
  Clock::time_point last_poll_ = now_();
  Clock::duration unchanged_for_{};
  Clock::duration longest_gap_{};
};

// The findings for a crash (REPLAY-006) and a stall (REPLAY-007) at the rank's current node.
Finding CrashOf(const Progress& rank, std::optional<int> signal);
Finding StallOf(const Progress& rank, std::chrono::milliseconds timeout);

// Makes a rank under a launcher, which has no supervisor, watch itself for a crash or stall.
// `report` gets the finding on another thread. After a crash the process dies of the signal; after
// a stall it exits with status 1. `progress` must live until the process ends.
void WatchOwnRank(const Progress& progress, std::chrono::milliseconds timeout,
                  const std::function<void(const Finding&)>& report);

}  // namespace et
