#pragma once

#include <functional>
#include <memory>
#include <string>

#include "et/backend/rendezvous.h"
#include "et/base/result.h"
#include "et/launch/progress.h"

namespace et {

// Stands in for the supervisor under a launcher. When any rank raises the alarm, a thread on each
// rank says where its rank is, and all conclude from the answers which rank died or stalled.
class Watchdog {
 public:
  // `on_alarm` gets that conclusion on the watchdog's thread if another rank raised the alarm. It
  // should end the process, whose main thread may be waiting. `progress` must outlive the process.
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
