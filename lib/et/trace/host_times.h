#pragma once

#include <optional>

namespace et {

// When the job's host began and ended a node.
struct HostTimes {
  double begin_us = 0;
  double end_us = 0;
  // Only notes have these: how long its thread had by then been off the CPU, outside operators.
  std::optional<double> idle_before_us;
  std::optional<double> idle_after_us;
};

}  // namespace et
