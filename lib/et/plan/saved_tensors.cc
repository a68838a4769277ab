#include "et/plan/saved_tensors.h"

#include <map>
#include <unordered_map>
#include <utility>

#include "et/plan/op_traits.h"

namespace et {
namespace {

// The tensors seen in a storage since its address was last given out.
struct Allocation {
  NodeIndex allocated_in = kNoNode;  // A running operator.
  // By offset and layout, the hidden node that made the tensor; kNoNode if it is in plain sight.
  std::map<std::pair<std::int64_t, const TensorLayout*>, NodeIndex> makers;
};

}  // namespace

std::vector<NodeIndex> FindHiddenProducers(const Trace& trace, const CallTree& tree,
                                           std::span<const Role> roles) {
  std::vector<NodeIndex> producers;
  std::unordered_map<std::int64_t, Allocation> allocations;
  const auto define_outputs = [&](NodeIndex outer, NodeIndex maker) {
    const Node& node = trace.nodes[maker];
    ForEachTensor(node.outputs, [&](const RecordedTensor& output) {
      if (!HasData(output)) return;
      Allocation& allocation = allocations[output.storage];
      if (allocation.allocated_in != outer && !SharesInputStorage(node, output) &&
          !SharesInputStorage(trace.nodes[outer], output)) {
        allocation = {.allocated_in = outer};
      }
      NodeIndex& known =
          allocation.makers.try_emplace({output.offset, output.layout}, maker).first->second;
      if (maker == outer) {
        known = kNoNode;
      } else if (known != kNoNode && !tree.IsWithin(maker, known) &&
                 !SharesInputStorage(node, output)) {
        known = maker;
      }
    });
  };
  for (NodeIndex index = 0; index < std::ssize(trace.nodes); ++index) {
    if (roles[index] != Role::kOperator) continue;
    ForEachTensor(trace.nodes[index].inputs, [&](const RecordedTensor& input) {
      if (!HasData(input)) return;
      auto& makers = allocations[input.storage].makers;
      NodeIndex& maker = makers.try_emplace({input.offset, input.layout}, kNoNode).first->second;
      if (maker != kNoNode) producers.push_back(std::exchange(maker, kNoNode));
    });
    for (const NodeIndex inner : tree.descendants(index)) {
      if (trace.nodes[inner].schema != nullptr) define_outputs(index, inner);
    }
    define_outputs(index, index);
  }
  return producers;
}

}  // namespace et
