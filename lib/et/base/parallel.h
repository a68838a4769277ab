#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>

namespace et {

// The number of cores that this process may run on.
int UsableCores();

// How long the calling thread has run, and how long it has waited for a core. Both are 0 if the
// kernel does not count them.
struct CoreTimes {
  static CoreTimes Now();
  // The share of the time since `start` in which the thread could have run but had no core.
  double WaitingShareSince(const CoreTimes& start) const;

  std::int64_t running_ns = 0;
  std::int64_t waiting_ns = 0;
};

// A machine is busy if a thread's WaitingShareSince is above this.
inline constexpr double kBusyShare = 0.1;

// Calls `body` once with each index below `count`, on all cores, and returns when all are done.
void ParallelFor(std::size_t count, const std::function<void(std::size_t)>& body);

}  // namespace et
