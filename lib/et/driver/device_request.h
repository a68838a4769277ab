#pragma once

#include <cstdint>
#include <optional>
#include <string>

namespace et {

// With 1, the GPU starts kernels of all streams in the order that they were launched.
inline constexpr const char* kMaxConnectionsVariable = "CUDA_DEVICE_MAX_CONNECTIONS";

struct DeviceRequest {
  enum class Kind : std::uint8_t { kAny, kCpu, kGpu };

  Kind kind = Kind::kAny;
  std::optional<int> gpu;  // Otherwise the local rank picks one.
  bool allows_tf32 = false;
  std::string max_connections;  // For ranks whose launcher does not pass the variable on.
};

}  // namespace et
