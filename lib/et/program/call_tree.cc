#include "et/program/call_tree.h"

#include <algorithm>
#include <map>
#include <numeric>
#include <ranges>

#include "et/ops/labels.h"

namespace et {
namespace {

bool IsInExitOrder(NodeSpan nodes) {
  std::int64_t balance = 0;
  for (const Node& node : nodes) {
    if (node.parent == kNoNode || nodes[node.parent].schema == nullptr) continue;
    balance += nodes[node.parent].file_position > node.file_position ? 1 : -1;
  }
  // In exit order, parents follow their children, but wrong parent links can skew that count. So
  // also accept a file that is not in id order, as no tool can have sorted it.
  return balance > 0 ||
         !std::ranges::is_sorted(nodes | std::views::drop(1), {}, &Node::file_position);
}

}  // namespace

CallTree::CallTree(NodeSpan nodes, const Findings& findings) {
  parents_.reserve(nodes.size());
  for (const Node& node : nodes) {
    parents_.push_back(node.parent);
    has_gloo_ = has_gloo_ || IsGlooRange(node);
  }
  knows_exit_order_ = IsInExitOrder(nodes) && !findings.Has(Rule::kWorkerIds);
  if (source() == Source::kInferred) NestByLifetime(nodes);
  Index();
}

void CallTree::NestByLifetime(NodeSpan nodes) {
  struct Thread {
    NodeIndex node = kNoNode;
    std::vector<NodeIndex> open;
  };
  std::map<std::int32_t, Thread> threads;
  for (NodeIndex index = 0; index < std::ssize(nodes); ++index) {
    const Node& node = nodes[index];
    Thread& thread = threads[node.thread];
    if (node.is_thread()) thread.node = index;
    if (node.is_root() || node.is_thread()) {
      parents_[index] = node.parent < index ? node.parent : kNoNode;
    } else if (IsBackendRange(node)) {
      parents_[index] = thread.node;  // Backend ranges overlap the thread's calls without nesting.
    } else {
      while (!thread.open.empty() && nodes[thread.open.back()].file_position < node.file_position) {
        thread.open.pop_back();
      }
      parents_[index] = thread.open.empty() ? thread.node : thread.open.back();
      thread.open.push_back(index);
    }
  }
}

void CallTree::Index() {
  const auto count = static_cast<NodeIndex>(parents_.size());
  first_child_.assign(count + 1, 0);
  std::vector<NodeIndex> pending;
  for (NodeIndex node = count; node-- > 0;) {
    if (parents_[node] == kNoNode) {
      pending.push_back(node);
    } else {
      ++first_child_[parents_[node]];
    }
  }
  std::partial_sum(first_child_.begin(), first_child_.end(), first_child_.begin());
  children_.resize(first_child_.back());
  for (NodeIndex node = count; node-- > 0;) {
    if (parents_[node] != kNoNode) children_[--first_child_[parents_[node]]] = node;
  }

  positions_.resize(count);
  top_down_.reserve(count);
  while (!pending.empty()) {
    const NodeIndex node = pending.back();
    pending.pop_back();
    positions_[node] = static_cast<NodeIndex>(top_down_.size());
    top_down_.push_back(node);
    pending.insert(pending.end(), children(node).rbegin(), children(node).rend());
  }
  sizes_.assign(count, 1);
  heights_.resize(count);
  for (const NodeIndex node : top_down_ | std::views::reverse) {
    const NodeIndex parent = parents_[node];
    if (parent == kNoNode) continue;
    sizes_[parent] += sizes_[node];
    heights_[parent] = std::max(heights_[parent], heights_[node] + 1);
  }
}

std::span<const NodeIndex> CallTree::children(NodeIndex node) const {
  return std::span(children_).subspan(first_child_[node],
                                      first_child_[node + 1] - first_child_[node]);
}

std::span<const NodeIndex> CallTree::descendants(NodeIndex node) const {
  return std::span(top_down_).subspan(positions_[node] + 1, sizes_[node] - 1);
}

bool CallTree::IsWithin(NodeIndex node, NodeIndex ancestor) const {
  return positions_[node] >= positions_[ancestor] &&
         positions_[node] < positions_[ancestor] + sizes_[ancestor];
}

}  // namespace et
