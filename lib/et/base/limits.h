#ifndef ET_BASE_LIMITS_H_
#define ET_BASE_LIMITS_H_

#include <cstdint>

namespace et {

// Each limit lies above anything a real job writes. docs/traces.md states them for users.
inline constexpr std::int64_t kMaxTraceBytes = std::int64_t{64} << 30;  // Unzipped.
inline constexpr std::int64_t kMaxNodeBytes = std::int64_t{64} << 20;
inline constexpr int kMaxJsonDepth = 64;
inline constexpr int kMaxRanks = 1 << 20;
inline constexpr std::int64_t kMaxTensorBytes = std::int64_t{1} << 48;

}  // namespace et

#endif  // ET_BASE_LIMITS_H_
