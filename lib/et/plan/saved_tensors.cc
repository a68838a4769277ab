#include "et/plan/saved_tensors.h"

#include <algorithm>
#include <map>
#include <memory_resource>
#include <unordered_map>
#include <utility>

#include "et/ops/op_traits.h"

namespace et {
namespace {

// The tensors seen in a storage since its address was last given out.
struct Allocation {
  explicit Allocation(std::pmr::memory_resource* memory) : makers(memory) {}

  NodeIndex allocated_in = kNoNode;  // A running operator.
  // By offset and layout, the hidden node that made the tensor; kNoNode if it is in plain sight.
  std::pmr::map<std::pair<std::int64_t, const TensorLayout*>, NodeIndex> makers;
};

}  // namespace

std::vector<NodeIndex> FindHiddenProducers(NodeSpan nodes, const CallTree& tree,
                                           std::span<const Role> roles) {
  std::vector<NodeIndex> producers;
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_map<std::int64_t, Allocation> allocations(&memory);
  const auto allocation_of = [&](const RecordedTensor& tensor) -> Allocation& {
    return allocations.try_emplace(tensor.storage, &memory).first->second;
  };
  const auto define_outputs = [&](NodeIndex outer, NodeIndex maker) {
    const Node& node = nodes[maker];
    ForEachTensor(node.outputs, [&](const RecordedTensor& output) {
      if (!HasData(output)) return;
      Allocation& allocation = allocation_of(output);
      if (allocation.allocated_in != outer && !SharesInputStorage(node, output) &&
          !SharesInputStorage(nodes[outer], output)) {
        allocation.allocated_in = outer;
        allocation.makers.clear();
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
  for (NodeIndex index = 0; index < std::ssize(nodes); ++index) {
    if (roles[index] != Role::kOperator) continue;
    ForEachTensor(nodes[index].inputs, [&](const RecordedTensor& input) {
      if (!HasData(input)) return;
      auto& makers = allocation_of(input).makers;
      NodeIndex& maker = makers.try_emplace({input.offset, input.layout}, kNoNode).first->second;
      if (maker != kNoNode) producers.push_back(std::exchange(maker, kNoNode));
    });
    for (const NodeIndex inner : tree.descendants(index)) {
      if (nodes[inner].schema != nullptr) define_outputs(index, inner);
    }
    define_outputs(index, index);
  }
  return producers;
}

std::vector<NodeIndex> FindPackingCopy(NodeSpan nodes, const CallTree& tree, NodeIndex producer) {
  const NodeIndex parent = tree.parent(producer);
  const RecordedTensor* const packed = FirstResult(nodes[producer]);
  if (parent == kNoNode || packed == nullptr || !IsBuiltIn(nodes[parent])) return {};
  const auto siblings = tree.children(parent);
  auto next = std::ranges::lower_bound(siblings, producer) + 1;
  std::vector<NodeIndex> copying = {producer};
  if (OnlyAllocates(nodes[producer]) && next < siblings.end()) copying.push_back(*next++);
  const Node& copy = nodes[copying.back()];
  const TensorList inputs = TensorsOf(copy.inputs);
  const bool copies = copying.size() == 1 ? InfoOf(copy).elements == Elements::kCopied
                                          : InfoOf(copy).elements == Elements::kCopiedToSelf &&
                                                copy.HasInputIn(packed->storage);
  if (!copies || inputs.empty() ||
      (inputs.back()->dtype() == packed->dtype() &&
       inputs.back()->is_on_host() == packed->is_on_host())) {
    return {};
  }
  // A copy that the kernel makes for itself is used again before the kernel returns.
  constexpr std::ptrdiff_t kSoon = 16;
  const bool is_used =
      std::any_of(next, next + std::min(kSoon, siblings.end() - next),
                  [&](NodeIndex later) { return nodes[later].HasInputIn(packed->storage); });
  return is_used || packed->numel() <= 1 ? std::vector<NodeIndex>() : copying;
}

}  // namespace et
