#pragma once

#include <cstdint>

namespace et {

// A job that exceeds one of these limits is refused. Each default is higher than any real job
// needs, and each has a flag. docs/safety.md lists them for users.
struct Limits {
  std::int64_t file_bytes = std::int64_t{64} << 30;  // Measured after unzipping.
  std::int64_t compression_ratio = 200;
  std::int64_t node_bytes = std::int64_t{64} << 20;
  std::int64_t nesting = 64;                   // The depth of JSON brackets.
  std::int64_t nodes = std::int64_t{1} << 25;  // Per trace file.
  std::int64_t ranks = std::int64_t{1} << 18;
  std::int64_t tensor_bytes = std::int64_t{1} << 48;
};

inline constexpr int kMaxRanks = 1 << 20;

// How far each limit can be raised before an index, a sum of sizes or the stack would overflow.
inline constexpr Limits kHighestLimits = {.file_bytes = std::int64_t{1} << 60,
                                          .compression_ratio = 1 << 20,
                                          .node_bytes = std::int64_t{1} << 31,
                                          .nesting = 1024,
                                          .nodes = std::int64_t{1} << 30,
                                          .ranks = kMaxRanks,
                                          .tensor_bytes = std::int64_t{1} << 60};

}  // namespace et
