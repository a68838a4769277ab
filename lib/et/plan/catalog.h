#pragma once

#include <cstdint>
#include <string>

#include "et/ops/op_traits.h"
#include "et/trace/trace.h"

namespace et {

struct Support {
  enum class Level : std::uint8_t { kRuns, kTranslated, kUnavailable };

  Level level = Level::kRuns;
  std::string reason;  // Why it is unavailable.
  // The operator has a kernel of its own, so its inner operators are not all of its work: addmm
  // copies its bias with copy_, and then multiplies without another node.
  bool has_own_kernel = false;
};

// Tells the planner which operators can run here, so that the planner need not link LibTorch.
class OperatorCatalog {
 public:
  virtual ~OperatorCatalog() = default;

  // `node` has a schema.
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
