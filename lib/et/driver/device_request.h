#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace et {

// If this is 1, the GPU starts the kernels of all streams in the order that they were launched.
inline constexpr const char* kMaxConnectionsVariable = "CUDA_DEVICE_MAX_CONNECTIONS";

struct DeviceRequest {
  enum class Kind : std::uint8_t { kAny, kCpu, kGpu };

  Kind kind = Kind::kAny;
  std::optional<int> gpu;  // If empty, the local rank chooses the GPU.
  bool allows_tf32 = false;
  std::string max_connections;  // The variable's value, since a launcher may not pass it to ranks.
};

}  // namespace et
