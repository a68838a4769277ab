#include <algorithm>
#include <map>
#include <unordered_set>

#include "et/builder/facts.h"
#include "et/ops/labels.h"
#include "et/ops/op_traits.h"

namespace et {
namespace {

// Votes on which storage id stands for a null pointer. A subclass unwraps its tensors and calls the
// same operator again, so an input storage gets +1 if the inner call lacks it, and -1 otherwise.
void VoteOnWrapperInputs(NodeSpan nodes, const CallTree& tree, NodeIndex marker,
                         std::unordered_set<NodeIndex>& voted, std::map<std::int64_t, int>& votes) {
  const NodeIndex wrapper = tree.parent(marker);
  if (wrapper == kNoNode || tree.IsTall(marker) || voted.contains(wrapper)) return;
  const auto inner = tree.descendants(marker);
  const auto passed_on = std::find_if(inner.rbegin(), inner.rend(), [&](NodeIndex node) {
    return nodes[node].name == nodes[wrapper].name;
  });
  if (passed_on == inner.rend()) return;
  voted.insert(wrapper);
  ForEachTensor(nodes[wrapper].inputs, [&](const RecordedTensor& input) {
    if (HasData(input) && !input.shape().empty()) {
      votes[input.storage] += nodes[*passed_on].HasInputIn(input.storage) ? -1 : 1;
    }
  });
}

}  // namespace

std::optional<std::int64_t> FindNullStorage(NodeSpan nodes, const CallTree& tree) {
  std::unordered_set<NodeIndex> voted;
  std::map<std::int64_t, int> votes;
  for (NodeIndex index = 0; index < std::ssize(nodes); ++index) {
    const Node& node = nodes[index];
    if (IsSubclassDispatch(node)) VoteOnWrapperInputs(nodes, tree, index, voted, votes);
    const RecordedTensor* const output = FirstResult(node);
    if (output == nullptr || output->storage == 0) continue;
    if (output->is_meta() || Holds(InfoOf(node).returns_null_storage, node)) {
      return output->storage;
    }
  }
  const auto best =
      std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; });
  if (best == votes.end() || best->second <= 0) return std::nullopt;
  return best->first;
}

std::unordered_set<const TensorLayout*> FindStoragelessWrappers(NodeSpan nodes) {
  std::unordered_set<const TensorLayout*> storageless;
  bool mentions_sparse = false;
  for (const Node& node : nodes) {
    for (const auto values : {node.inputs, node.outputs}) {
      ForEachTensor(values, [&](const RecordedTensor& tensor) {
        if (!tensor.is_sparse()) return;
        storageless.insert(tensor.layout);
        mentions_sparse = mentions_sparse || IsNamedForSparse(node);
      });
    }
  }
  // Sparse tensors and expand()ed wrappers both have all-zero strides. Count such layouts as sparse
  // if a sparse operator appears, or if all tensors without a storage have such a layout.
  const auto looks_sparse = [](const TensorLayout* layout) {
    return !layout->shape.empty() && (!layout->strides || std::ranges::count(*layout->strides, 0) ==
                                                              std::ssize(layout->shape));
  };
  if (mentions_sparse || std::ranges::all_of(storageless, looks_sparse)) {
    std::erase_if(storageless, looks_sparse);
  }
  return storageless;
}

}  // namespace et
