#pragma once

#include <cstdint>

namespace et {

struct Cost {
  std::int64_t flops = 0;  // Of matrix products, convolutions and attention.
  std::int64_t comm_bytes = 0;
  std::int64_t peak_bytes = 0;           // Of tensors, as planned.
  std::int64_t recycled_peak_bytes = 0;  // The same with storage recycling.
};

}  // namespace et
