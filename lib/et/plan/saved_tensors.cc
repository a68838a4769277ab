#include <algorithm>
#include <memory_resource>
#include <unordered_map>
#include <utility>

#include "et/ops/op_traits.h"
#include "et/plan/inner_operators.h"

namespace et {
namespace {

// The tensors seen in a storage since its address was last allocated.
struct Allocation {
  explicit Allocation(std::pmr::memory_resource* memory) : makers(memory) {}

  NodeIndex allocated_in = kNoNode;  // The replayed operator during which it was allocated.
  // By offset and layout, the node nested in a replayed operator that made the tensor. kNoNode if a
  // replayed operator has already taken or returned it.
  std::pmr::map<std::pair<std::int64_t, const TensorLayout*>, NodeIndex> makers;
};

}  // namespace

std::vector<NodeIndex> FindHiddenProducers(const Program& program, std::span<const Role> roles) {
  std::vector<NodeIndex> producers;
  std::pmr::monotonic_buffer_resource memory;
  std::pmr::unordered_map<std::int64_t, Allocation> allocations(&memory);
  const auto allocation_of = [&](const RecordedTensor& tensor) -> Allocation& {
    return allocations.try_emplace(tensor.storage, &memory).first->second;
  };
  const auto define_outputs = [&](NodeIndex outer, NodeIndex maker) {
    const Node& node = program.nodes[maker];
    ForEachTensor(node.outputs, [&](const RecordedTensor& output) {
      if (!HasData(output)) return;
      Allocation& allocation = allocation_of(output);
      if (allocation.allocated_in != outer && !SharesInputStorage(node, output) &&
          !SharesInputStorage(program.nodes[outer], output)) {
        allocation.allocated_in = outer;
        allocation.makers.clear();
      }
      NodeIndex& known =
          allocation.makers.try_emplace({output.offset, output.layout}, maker).first->second;
      if (maker == outer) {
        known = kNoNode;
      } else if (known != kNoNode && !program.tree.IsWithin(maker, known) &&
                 !SharesInputStorage(node, output)) {
        known = maker;
      }
    });
  };
  for (NodeIndex index = 0; index < std::ssize(program.nodes); ++index) {
    if (roles[index] != Role::kOperator) continue;
    ForEachTensor(program.nodes[index].inputs, [&](const RecordedTensor& input) {
      if (!HasData(input)) return;
      auto& makers = allocation_of(input).makers;
      NodeIndex& maker = makers.try_emplace({input.offset, input.layout}, kNoNode).first->second;
      if (maker != kNoNode) producers.push_back(std::exchange(maker, kNoNode));
    });
    for (const NodeIndex inner : program.tree.descendants(index)) {
      if (program.nodes[inner].schema != nullptr) define_outputs(index, inner);
    }
    define_outputs(index, index);
  }
  return producers;
}

std::vector<NodeIndex> FindPackingCopy(const Program& program, NodeIndex producer) {
  const NodeIndex parent = program.tree.parent(producer);
  const RecordedTensor* const packed = FirstResult(program.nodes[producer]);
  if (parent == kNoNode || packed == nullptr || !IsBuiltIn(program.nodes[parent])) return {};
  const auto siblings = program.tree.children(parent);
  auto next = std::ranges::lower_bound(siblings, producer) + 1;
  std::vector<NodeIndex> copying = {producer};
  if (OnlyAllocates(program.nodes[producer]) && next < siblings.end()) copying.push_back(*next++);
  const Node& copy = program.nodes[copying.back()];
  const TensorList inputs = TensorsOf(copy.inputs);
  const bool copies = copying.size() == 1 ? InfoOf(copy).elements == Elements::kCopied
                                          : InfoOf(copy).elements == Elements::kCopiedToSelf &&
                                                copy.HasInputIn(packed->storage);
  if (!copies || inputs.empty() ||
      (inputs.back()->dtype() == packed->dtype() &&
       inputs.back()->is_on_host() == packed->is_on_host())) {
    return {};
  }
  // If one of the next siblings takes the copy, it is the kernel's temporary and not a pack hook's.
  constexpr std::ptrdiff_t kSoon = 16;
  const bool is_used = std::any_of(
      next, next + std::min(kSoon, siblings.end() - next),
      [&](NodeIndex later) { return program.nodes[later].HasInputIn(packed->storage); });
  return is_used || packed->numel() <= 1 ? std::vector<NodeIndex>() : copying;
}

bool IsCopyForBackward(const Program& program, NodeIndex node) {
  const NodeIndex parent = program.tree.parent(node);
  const Node& copy = program.nodes[node];
  if (parent == kNoNode || program.nodes[parent].schema == nullptr ||
      !program.nodes[parent].name.ends_with('_') || copy.schema == nullptr ||
      !InfoOf(copy).is_plain_copy || program.tree.children(parent).front() != node) {
    return false;
  }
  const Node& in_place = program.nodes[parent];
  const RecordedTensor* const self =
      in_place.inputs.empty() ? nullptr : in_place.inputs[0].tensor();
  const RecordedTensor* const result = FirstResult(copy);
  if (self == nullptr || result == nullptr || !HasData(*result) ||
      SharesInputStorage(copy, *result) || !copy.HasInputIn(self->storage) ||
      !copy.Argument("memory_format").is(Value::Kind::kNone)) {
    return false;
  }
  // If a later sibling takes the copy, it is the kernel's temporary and not saved for backward.
  return std::ranges::none_of(program.tree.children(parent).subspan(1), [&](NodeIndex sibling) {
    return program.nodes[sibling].HasInputIn(result->storage);
  });
}

}  // namespace et
