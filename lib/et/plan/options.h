#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

#include "et/ops/op_traits.h"
#include "et/trace/trace.h"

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
  std::string subgraph;              // Plan only the nodes inside labels whose name has this text.
  std::vector<std::string> skipped;  // Names of the operators to skip.
  bool recycle_storages = false;
  bool uses_streams = false;         // Use the job's streams, if the device has streams.
  std::vector<std::string> modules;  // Python modules that each rank imports.
  bool trusts_code = false;          // Source code that came with the trace may run.
};

inline bool RunsAllCompute(const PlanOptions& options) {
  return options.mode != Mode::kComm && options.subgraph.empty() && options.skipped.empty();
}

struct Support {
  enum class Level : std::uint8_t { kRuns, kTranslated, kUnavailable };

  Level level = Level::kRuns;
  std::string reason;  // Why the operator is unavailable.
  // The operator has a kernel of its own, so its inner operators are not all of its work: addmm
  // copies its bias with copy_, and then multiplies without another node.
  bool has_own_kernel = false;
};

// Tells the planner which operators can run here, so that the planner need not link LibTorch.
class OperatorCatalog {
 public:
  virtual ~OperatorCatalog() = default;

  // Returns whether and how the operator can run. `node` must have a schema.
  virtual Support Check(const Node& node) = 0;
};

// For tools that run nothing: assumes that PyTorch's own operators run, and no others.
class AssumedCatalog : public OperatorCatalog {
 public:
  Support Check(const Node& node) override {
    if (IsBuiltIn(node)) return {};
    return {Support::Level::kUnavailable, "it is not part of PyTorch"};
  }
};

}  // namespace et
