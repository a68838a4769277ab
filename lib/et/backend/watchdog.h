#pragma once

#include <functional>
#include <memory>

#include "et/backend/rendezvous.h"
#include "et/base/result.h"
#include "et/launch/progress.h"

namespace et {

// Finds the rank at fault when a launcher such as torchrun started the ranks, so there is no
// supervisor. When any rank raises the alarm, a thread on each rank writes to the store what its
// rank is doing, and each concludes from those answers which rank died or stalled.
class Watchdog {
 public:
  // If another rank raised the alarm, `on_alarm` gets that conclusion on the watchdog's thread. It
  // should end the process, whose main thread may be blocked. `progress` must never be destroyed.
  Watchdog(const Rendezvous& rendezvous, const Progress& progress,
           std::function<void(const Error&)> on_alarm);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  // Raises the alarm and returns the conclusion, within a few seconds whatever the others do.
  Error Raise();

 private:
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace et
