#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "et/base/finding.h"

namespace et {

// A stretch of one pass, on the device's clock and from the start of the pass.
struct Span {
  enum class Kind : std::uint8_t {
    kOperator,
    kCollective,  // In flight, so it may overlap any other span.
    kExposed,     // Compute stood still to launch a collective or to wait for it.
  };

  Kind kind = Kind::kOperator;
  NodeId node = 0;
  std::string name;  // Of the operator, or of the kind of collective.
  double start_us = 0;
  double duration_us = 0;
  std::optional<double> original_us;  // What it took in the job, if a Kineto trace tells.
  std::int64_t allocated_bytes = 0;   // How much the memory in use grew; only if it was asked for.
};

using Timeline = std::vector<Span>;

// `timeline` with neighbours that are too short to draw joined into one span.
Timeline Coarsen(Timeline timeline);

// One collective in one pass. Floats, since a long run keeps millions of these.
struct CallTime {
  float launch_us = 0;  // From the start of the pass, as is the next.
  float waited_us = 0;  // When its wait was over.
  // As the backend timed it; where it does not, from the launch until its wait was over.
  float latency_us = 0;
};

}  // namespace et
