#pragma once

#include <span>
#include <vector>

#include "et/base/fact.h"
#include "et/trace/trace.h"

namespace et {

// Which node really ran inside which.
//
// The recorded parents come from a stack that is popped whenever anything ends, so one Gloo
// collective in flight shifts every link after it: later work hangs under the collective, and an
// operator's own children appear beside it. But ids give the order of entry and the file the
// order of exit, and from those two the true nesting follows. It replaces the recorded one where
// Gloo was at work and the file is still in the order it was written.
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
  // Whether far more levels lie below the node than any program nests. Looking through all that
  // lies below each such node would take quadratic time, so callers look at less of them.
  bool IsTall(NodeIndex node) const { return heights_[node] > kMostLevels; }

  Source source() const {
    return has_gloo_ && knows_exit_order_ ? Source::kInferred : Source::kRecorded;
  }
  bool has_gloo() const { return has_gloo_; }
  // Whether `file_position` is the order of exit.
  bool knows_exit_order() const { return knows_exit_order_; }

 private:
  static constexpr NodeIndex kMostLevels = 256;

  void NestByLifetime(NodeSpan nodes);
  void Index();

  std::vector<NodeIndex> parents_;
  std::vector<NodeIndex> children_;
  std::vector<NodeIndex> first_child_;  // Into `children_`, with one entry past the last node.
  std::vector<NodeIndex> top_down_;
  std::vector<NodeIndex> positions_;  // In `top_down_`.
  std::vector<NodeIndex> sizes_;      // Of each subtree.
  std::vector<NodeIndex> heights_;
  bool has_gloo_ = false;
  bool knows_exit_order_ = false;
};

}  // namespace et
