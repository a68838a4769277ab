#pragma once

#include <span>
#include <vector>

#include "et/base/fact.h"
#include "et/trace/trace.h"

namespace et {

// The true nesting of a trace's nodes.
//
// PyTorch takes a node's parent from a stack that it pops whenever any node ends. So one Gloo
// collective in flight corrupts every later parent link: later work appears under the collective,
// and an operator's children appear as its siblings. But node ids give the order of entry and file
// positions the order of exit, which together determine the nesting. CallTree recomputes parents
// that way if the trace has Gloo ranges and its nodes are still in the order they were written.
class CallTree {
 public:
  CallTree() = default;
  // `findings` tell if several processes wrote the trace, in which case exit order is unknown.
  CallTree(NodeSpan nodes, const Findings& findings);

  NodeIndex parent(NodeIndex node) const { return parents_[node]; }
  std::span<const NodeIndex> children(NodeIndex node) const;     // In order of entry.
  std::span<const NodeIndex> descendants(NodeIndex node) const;  // Parents before children.
  // Every node, parents before their children.
  std::span<const NodeIndex> top_down() const { return top_down_; }
  bool IsWithin(NodeIndex node, NodeIndex ancestor) const;  // A node is within itself.
  // Whether the node's subtree is far deeper than any real program nests. Scanning the descendants
  // of every such node would take quadratic time, so callers skip or limit the scan.
  bool IsTall(NodeIndex node) const { return heights_[node] > kMaxLevels; }

  Source source() const {
    return has_gloo_ && knows_exit_order_ ? Source::kInferred : Source::kRecorded;
  }
  bool has_gloo() const { return has_gloo_; }
  // Whether Node::file_position gives the order in which the nodes ended.
  bool knows_exit_order() const { return knows_exit_order_; }

 private:
  static constexpr NodeIndex kMaxLevels = 256;

  void NestByLifetime(NodeSpan nodes);
  void Index();

  std::vector<NodeIndex> parents_;
  std::vector<NodeIndex> children_;
  std::vector<NodeIndex> first_child_;  // Each node's offset in `children_`, plus the end offset.
  std::vector<NodeIndex> top_down_;
  std::vector<NodeIndex> positions_;  // Each node's index in `top_down_`.
  std::vector<NodeIndex> sizes_;      // The number of nodes in each subtree.
  std::vector<NodeIndex> heights_;
  bool has_gloo_ = false;
  bool knows_exit_order_ = false;
};

}  // namespace et
