#include "et/plan/flops.h"

#include <cstdint>
#include <optional>

#include "et/base/numbers.h"
#include "et/ops/op_info.h"

namespace et {

std::int64_t CountFlops(const RankProgram& program, NodeIndex node) {
  const auto own_count = [&](NodeIndex index) {
    const Node& op = program.trace.nodes[index];
    const auto count = InfoOf(op).multiply_adds;
    return count != nullptr ? count(op) : std::nullopt;
  };
  if (const auto own = own_count(node)) return SaturatingMultiply(*own, 2);
  std::int64_t multiply_adds = 0;
  const auto inner = program.tree.descendants(node);
  for (std::size_t i = 0; i < inner.size(); ++i) {
    if (const auto own = own_count(inner[i])) {
      multiply_adds = SaturatingAdd(multiply_adds, *own);
      i += program.tree.descendants(inner[i]).size();
    }
  }
  return SaturatingMultiply(multiply_adds, 2);
}

}  // namespace et
