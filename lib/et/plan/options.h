#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace et {

enum class Mode : std::uint8_t { kFull, kCompute, kComm };

inline std::string_view ToString(Mode mode) {
  if (mode == Mode::kFull) return "full";
  return mode == Mode::kCompute ? "comp" : "comm";
}

struct StepChoice {
  enum class Kind : std::uint8_t { kAll, kFirstWhole, kNumbered };

  Kind kind = Kind::kAll;
  std::int64_t number = 0;  // The N of ProfilerStep#N.
};

struct PlanOptions {
  Mode mode = Mode::kFull;
  StepChoice step;
  std::string subgraph;              // Only what ran inside labels whose name contains this.
  std::vector<std::string> skipped;  // Operator names.
  bool recycle_storages = false;
  bool uses_streams = false;         // Use the job's streams, if the device has streams.
  std::vector<std::string> modules;  // Python modules that each rank imports.
  bool trusts_code = false;          // Source code that came with the trace may run.
};

inline bool RunsAllCompute(const PlanOptions& options) {
  return options.mode != Mode::kComm && options.subgraph.empty() && options.skipped.empty();
}

}  // namespace et
