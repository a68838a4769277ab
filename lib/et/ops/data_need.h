#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace et {

struct Bounds {
  std::int64_t min = 0;
  std::int64_t max = 0;  // Inclusive.

  bool operator==(const Bounds&) const = default;
};

// A "need": a constraint that a tensor's values must meet for an operator to accept the tensor, or
// to return the recorded shape.
struct DataNeed {
  enum class Pattern : std::uint8_t {
    kAny,
    kPositive,          // Floats above 0.
    kProbability,       // Floats from 0 to 1.
    kPositiveDefinite,  // Square matrices.
    kOffsets,           // Rising from 0 to at most the upper bound.
    kOffsetsToEnd,      // Rising from 0 to the upper bound itself.
    kReachesMax,        // At least one element equals the upper bound.
    kNonZeroCount,      // Exactly `count` elements are not zero.
    kDistinctCount,     // Exactly `count` different values.
    kRunCount,          // Exactly `count` runs of equal values.
    kSum,               // Integers from 0 that add up to `count`.
    kDescendingSum,     // Falling from the upper bound to 1 or more, adding up to `count`.
    kSparseEntries,     // A sparse tensor with `count` entries over `sparse_dims` dimensions.
  };

  Pattern pattern = Pattern::kAny;
  std::optional<Bounds> bounds;
  std::int64_t count = 0;
  std::int64_t sparse_dims = 1;
  std::optional<std::int64_t> along;  // Each slice along this dimension has the same pattern.
  // A valid value outside the bounds, such as ignore_index.
  std::optional<std::int64_t> also_valid;
  std::optional<std::filesystem::path> saved;  // A file with the job's real data, as raw bytes.
  std::vector<std::int64_t> values;            // The exact values, unless empty.

  std::optional<double> number;  // The exact value of a float tensor with one element.

  bool operator==(const DataNeed&) const = default;
};

struct InputNeed {
  std::size_t input = 0;  // An index into TensorsOf(node.inputs).
  DataNeed need;
  bool is_required = true;  // If false, the need is only a preference for generated data.
  bool is_local = false;    // The operator gets its own tensor. Other readers keep the real one.
};

}  // namespace et
