#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "et/base/finding.h"
#include "et/launch/progress.h"

namespace et {

// REPLAY-006 and REPLAY-007, at the place that the rank has reached.
Finding CrashOf(const Progress& rank, std::optional<int> signal);
Finding StallOf(const Progress& rank, std::chrono::milliseconds timeout);

// For a rank under a launcher, which has no supervisor to see it crash or stall. `report` gets the
// finding on another thread. The process then dies of its crash, or exits with status 1.
// `progress` must outlive the process.
void WatchOwnRank(const Progress& progress, std::chrono::milliseconds timeout,
                  const std::function<void(const Finding&)>& report);

}  // namespace et
