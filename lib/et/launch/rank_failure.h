#pragma once

#include <chrono>
#include <functional>
#include <optional>

#include "et/base/finding.h"
#include "et/launch/progress.h"

namespace et {

// The findings for a crash (REPLAY-006) and a stall (REPLAY-007) at the rank's current node.
Finding CrashOf(const Progress& rank, std::optional<int> signal);
Finding StallOf(const Progress& rank, std::chrono::milliseconds timeout);

// Watches for a crash or stall of this process, for a rank under a launcher, which has no
// supervisor. `report` gets the finding on another thread. The process then dies of its signal, or
// exits with status 1 after a stall. `progress` must live until the process ends.
void WatchOwnRank(const Progress& progress, std::chrono::milliseconds timeout,
                  const std::function<void(const Finding&)>& report);

}  // namespace et
