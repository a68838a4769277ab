#pragma once

#include <algorithm>
#include <ranges>
#include <vector>

#include "et/program/call_tree.h"
#include "et/trace/trace.h"

namespace et {

// Finds the nodes, on any thread, that began while a given node was running. On a GPU the backward
// pass has its own thread, so a range's descendants miss some of the nodes that ran during it.
class NodeExtents {
 public:
  NodeExtents(NodeSpan nodes, const CallTree& tree) : nodes_(nodes), last_inside_(nodes.size()) {
    for (const NodeIndex node : tree.top_down() | std::views::reverse) {
      last_inside_[node] = std::max(last_inside_[node], node);
      if (const NodeIndex parent = tree.parent(node); parent != kNoNode) {
        last_inside_[parent] = std::max(last_inside_[parent], last_inside_[node]);
      }
    }
    if (!tree.knows_exit_order()) return;
    latest_begun_.resize(nodes.size());
    for (NodeIndex node = 0; node < std::ssize(nodes); ++node) {
      latest_begun_[nodes[node].file_position] = node;
    }
    for (std::size_t i = 1; i < latest_begun_.size(); ++i) {
      latest_begun_[i] = std::max(latest_begun_[i], latest_begun_[i - 1]);
    }
  }

  // One past the last node that began before `node` ended.
  NodeIndex End(NodeIndex node) const {
    if (latest_begun_.empty()) return last_inside_[node] + 1;
    return std::max(last_inside_[node], latest_begun_[nodes_[node].file_position]) + 1;
  }

 private:
  NodeSpan nodes_;
  std::vector<NodeIndex> last_inside_;
  // For each file position, the last node known to have begun when that position was written.
  std::vector<NodeIndex> latest_begun_;
};

}  // namespace et
