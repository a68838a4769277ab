#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

namespace et {

struct Bounds {
  std::int64_t min = 0;
  std::int64_t max = 0;  // Included.

  bool operator==(const Bounds&) const = default;
};

// What the values of a tensor must be like for an operator to accept it, or to give the shape
// that the trace recorded.
struct DataNeed {
  enum class Pattern : std::uint8_t {
    kAny,
    kPositive,          // Floats above 0.
    kProbability,       // Floats from 0 to 1.
    kPositiveDefinite,  // Square matrices.
    kOffsets,           // Rising from 0 to at most the upper bound.
    kOffsetsToEnd,      // Rising from 0 to the upper bound itself.
    kReachesMax,        // The upper bound occurs.
    kNonZeroCount,      // Exactly `count` elements are not zero.
    kDistinctCount,     // Exactly `count` different values.
    kRunCount,          // Exactly `count` runs of equal values.
    kSum,               // Integers from 0 that add up to `count`.
    kDescendingSum,     // Falling from the upper bound, at least 1, adding up to `count`.
    kSparseEntries,     // A sparse tensor with `count` entries over `sparse_dims` dimensions.
  };

  Pattern pattern = Pattern::kAny;
  std::optional<Bounds> bounds;
  std::int64_t count = 0;
  std::int64_t sparse_dims = 1;
  std::optional<std::int64_t> along;  // The pattern runs along this dimension, alike in all rows.
  std::optional<std::int64_t> also_valid;      // Outside the bounds, yet accepted: ignore_index.
  std::optional<std::filesystem::path> saved;  // The job's own data, as raw bytes.
  std::vector<std::int64_t> values;            // Exactly these, if there are any.

  std::optional<double> number;  // The value of a lone float.

  bool operator==(const DataNeed&) const = default;
};

struct InputNeed {
  std::size_t input = 0;  // Into TensorsOf(node.inputs).
  DataNeed need;
  bool is_required = true;  // Otherwise it only guides generated data.
  bool is_local = false;    // The tensor's other uses keep their data.
};

}  // namespace et
