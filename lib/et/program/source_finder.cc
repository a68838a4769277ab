#include "et/program/source_finder.h"

#include <iterator>
#include <map>
#include <string>

#include "et/ops/labels.h"

namespace et {
namespace {

bool IsUserLabel(const Node& node) {
  return node.schema == nullptr && !node.is_root() && !node.is_thread() && !IsAutogradsOwn(node) &&
         !IsAccumulateGrad(node) && !IsBackendRange(node) && !IsParamComms(node) &&
         !IsSubclassDispatch(node) && !IsModeDispatch(node) && !ProfilerStepNumber(node.name);
}

}  // namespace

SourceFinder::SourceFinder(const Program& program)
    : program_(program), located_(program.nodes.size()), labels_(program.nodes.size(), kNoNode) {
  std::map<std::int32_t, NodeIndex> forwards;
  std::vector<bool> is_backward(program.nodes.size());
  for (const NodeIndex index : program.tree.top_down()) {
    const Node& node = program.nodes[index];
    NodeIndex origin = program.tree.parent(index);
    is_backward[index] = IsBackwardRange(node) || (origin != kNoNode && is_backward[origin]);
    if (!is_backward[index] && node.sequence_number >= 0) forwards[node.sequence_number] = index;
    // An in-place operator on a view creates extra autograd nodes, whose sequence numbers follow
    // its own. So take the nearest forward node at or below the number.
    if (const auto after = forwards.upper_bound(node.sequence_number);
        IsBackwardRange(node) && after != forwards.begin()) {
      origin = std::prev(after)->second;
    }
    if (origin != kNoNode) {
      located_[index] = located_[origin];
      labels_[index] = labels_[origin];
    }
    if (IsUserLabel(node)) labels_[index] = index;
    const NodeFacts& facts = program.FactsOf(index);
    const bool is_forward_better =
        facts.is_place_from_stack && is_backward[index] && located_[index] != nullptr;
    if (facts.place != nullptr && !is_forward_better) located_[index] = facts.place;
    // Autograd sums gradients after a backward function, where Python's stack shows only
    // backward(). Give that work the function's location.
    if (const NodeIndex range = program.tree.parent(index); range != kNoNode &&
                                                            IsBackwardRange(program.nodes[range]) &&
                                                            located_[index] == located_[range]) {
      const NodeIndex function = program.tree.children(range).front();
      if (located_[function] != nullptr) located_[index] = located_[function];
    }
  }
}

SourceLocation SourceFinder::operator()(NodeIndex node) const {
  if (located_[node] != nullptr) return *located_[node];
  if (labels_[node] == kNoNode) return {};
  return {.module = std::string(program_.nodes[labels_[node]].name)};
}

}  // namespace et
