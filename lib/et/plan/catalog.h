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
  // It has a kernel of its own, so the operators inside it are not all of its work: addmm copies
  // its bias with copy_, and then multiplies unseen.
  bool has_own_kernel = false;
};

// How the planner learns what can run here, without linking LibTorch.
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
