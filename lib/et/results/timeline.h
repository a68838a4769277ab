#ifndef ET_RESULTS_TIMELINE_H_
#define ET_RESULTS_TIMELINE_H_

#include <cstdint>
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
  std::int64_t allocated_bytes = 0;  // How much the memory in use grew; only if it was asked for.
};

using Timeline = std::vector<Span>;

}  // namespace et

#endif  // ET_RESULTS_TIMELINE_H_
