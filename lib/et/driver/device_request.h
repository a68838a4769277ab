#ifndef ET_DRIVER_DEVICE_REQUEST_H_
#define ET_DRIVER_DEVICE_REQUEST_H_

#include <cstdint>
#include <optional>

namespace et {

struct DeviceRequest {
  enum class Kind : std::uint8_t { kAny, kCpu, kGpu };

  Kind kind = Kind::kAny;
  std::optional<int> gpu;  // Otherwise the local rank picks one.
  bool allows_tf32 = false;
};

}  // namespace et

#endif  // ET_DRIVER_DEVICE_REQUEST_H_
