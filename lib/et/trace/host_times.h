#pragma once

#include <optional>

namespace et {

// When a node began and ended on the host, in the recorded job.
struct HostTimes {
  double begin_us = 0;
  double end_us = 0;
  // The total time that the thread had spent off the CPU, outside operators, when the node began
  // and when it ended. Only the recorder's notes have these.
  std::optional<double> idle_before_us;
  std::optional<double> idle_after_us;
};

}  // namespace et
