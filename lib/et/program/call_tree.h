#pragma once

#include <span>
#include <vector>

#include "et/base/fact.h"
#include "et/trace/trace.h"

namespace et {

// The true nesting of a trace's nodes.
//
// PyTorch takes a node's parent from a stack that it pops whenever any node ends. So one Gloo
// collective in flight shifts every later link: later work appears under the collective, and an
// operator's children appear as its siblings. But ids give the order of entry and the file gives
// the order of exit, and the true nesting follows from those two. It replaces the recorded nesting
// if the trace has Gloo ranges and the file is still in the order in which it was written.
class CallTree {
 public:
  CallTree() = default;
  // `findings` are the trace's. A file that several processes wrote has no order of exit.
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
  // Whether `file_position` is the order of exit.
  bool knows_exit_order() const { return knows_exit_order_; }

 private:
  static constexpr NodeIndex kMaxLevels = 256;

  void NestByLifetime(NodeSpan nodes);
  void Index();

  std::vector<NodeIndex> parents_;
  std::vector<NodeIndex> children_;
  std::vector<NodeIndex> first_child_;  // Into `children_`, with one entry past the last node.
  std::vector<NodeIndex> top_down_;
  std::vector<NodeIndex> positions_;  // In `top_down_`.
  std::vector<NodeIndex> sizes_;      // The number of nodes in each subtree.
  std::vector<NodeIndex> heights_;
  bool has_gloo_ = false;
  bool knows_exit_order_ = false;
};

}  // namespace et
