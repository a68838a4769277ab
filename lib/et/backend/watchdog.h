#pragma once

#include <functional>
#include <memory>

#include "et/backend/rendezvous.h"
#include "et/base/result.h"
#include "et/launch/progress.h"

namespace et {

// Finds which rank died or stalled when a launcher such as torchrun started the ranks, so no parent
// process of ours watches them. When any rank calls Raise, a thread on each rank writes to the
// store what its rank is doing, reads the others' answers, and makes an Error that names the cause.
class Watchdog {
 public:
  // If another rank calls Raise, `on_alarm` gets that Error on the watchdog's thread. It should end
  // the process, whose main thread may be blocked. `progress` must never be destroyed.
  Watchdog(const Rendezvous& rendezvous, const Progress& progress,
           std::function<void(const Error&)> on_alarm);
  Watchdog(const Watchdog&) = delete;
  Watchdog& operator=(const Watchdog&) = delete;
  ~Watchdog();

  // Alerts all ranks and returns the cause. Takes a few seconds at most, whatever the others do.
  Error Raise();

 private:
  struct State;

  std::shared_ptr<State> state_;
};

}  // namespace et
