#include "et/program/source_finder.h"

#include <iterator>
#include <map>
#include <string>
#include <vector>

#include "et/ops/labels.h"

namespace et {
namespace {

bool NamesAPlace(const Node& node) {
  return node.schema == nullptr && !node.is_root() && !node.is_thread() && !IsAutogradsOwn(node) &&
         !IsAccumulateGrad(node) && !IsBackendRange(node) && !IsParamComms(node) &&
         !IsSubclassDispatch(node) && !IsModeDispatch(node) &&
         !node.name.starts_with(kProfilerStepLabel);
}

}  // namespace

SourceFinder::SourceFinder(const RankProgram& program, const KinetoTimes* kineto)
    : program_(program),
      located_(program.trace.nodes.size()),
      labels_(program.trace.nodes.size(), kNoNode) {
  std::map<std::int32_t, NodeIndex> forwards;
  std::vector<bool> is_backward(program.trace.nodes.size());
  for (const NodeIndex index : program.tree.top_down()) {
    const Node& node = program.trace.nodes[index];
    NodeIndex like = program.tree.parent(index);
    is_backward[index] = IsBackwardRange(node) || (like != kNoNode && is_backward[like]);
    if (!is_backward[index] && node.sequence_number >= 0) forwards[node.sequence_number] = index;
    // An operator that writes into a view makes further nodes, whose numbers follow its own.
    if (const auto after = forwards.upper_bound(node.sequence_number);
        IsBackwardRange(node) && after != forwards.begin()) {
      like = std::prev(after)->second;
    }
    if (like != kNoNode) {
      located_[index] = located_[like];
      labels_[index] = labels_[like];
    }
    if (NamesAPlace(node)) labels_[index] = index;
    if (const OperatorNote* const note = program.notes.About(node)) {
      if (note->place >= 0) located_[index] = program.notes.get()->FindPlace(note->place);
    } else if (kineto != nullptr && kineto->sources.contains(node.id) &&
               (!is_backward[index] || located_[index] == nullptr)) {
      located_[index] = &kineto->sources.at(node.id);
    }
    // Autograd sums a function's gradients after it, where Python's stack shows only backward().
    if (const NodeIndex range = program.tree.parent(index);
        range != kNoNode && IsBackwardRange(program.trace.nodes[range]) &&
        located_[index] == located_[range]) {
      const NodeIndex function = program.tree.children(range).front();
      if (located_[function] != nullptr) located_[index] = located_[function];
    }
  }
}

SourceLocation SourceFinder::operator()(NodeIndex node) const {
  if (located_[node] != nullptr) return *located_[node];
  if (labels_[node] == kNoNode) return {};
  return {.module = std::string(program_.trace.nodes[labels_[node]].name)};
}

}  // namespace et
