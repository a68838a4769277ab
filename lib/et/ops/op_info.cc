#include "et/ops/op_info.h"

#include <unordered_map>

#include "et/base/text.h"
#include "et/ops/added_ops.h"

namespace et {

std::vector<std::pair<std::string_view, const OpInfo*>> ListOps() {
  std::vector<std::pair<std::string_view, const OpInfo*>> ops;
  for (const auto family : {CompilerOps(), FbgemmOps(), IndexingOps(), LayerOps(), LossOps(),
                            MemoryOps(), PointwiseOps(), ProductOps(), RaggedOps(), RuntimeOps()}) {
    for (const OpInfo& info : family) {
      for (const std::string_view name : SplitAtSpaces(info.names)) ops.emplace_back(name, &info);
    }
  }
  return ops;
}

const OpInfo& FindOp(std::string_view name) {
  static constexpr OpInfo kOrdinary;
  static const auto kByName = [] {
    const auto ops = ListOps();
    return std::unordered_map<std::string_view, const OpInfo*>(ops.begin(), ops.end());
  }();
  const auto found = kByName.find(name);
  if (found != kByName.end()) return *found->second;
  static constexpr OpInfo kChakraCompute = {.multiply_adds = [](const Node& node) {
    return std::optional(node.Argument("num_ops").integer().value_or(0) / 2);
  }};
  if (name.starts_with(kChakraPrefix)) return kChakraCompute;
  // FBGEMM generates an operator per optimizer and table kind, so its entries are glob patterns.
  if (!name.starts_with("fbgemm::")) return kOrdinary;
  for (const OpInfo& info : FbgemmOps()) {
    if (MatchesAny(info.names, name)) return info;
  }
  return kOrdinary;
}

}  // namespace et
