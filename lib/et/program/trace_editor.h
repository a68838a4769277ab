#ifndef ET_PROGRAM_TRACE_EDITOR_H_
#define ET_PROGRAM_TRACE_EDITOR_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "et/ops/op_traits.h"
#include "et/program/call_tree.h"
#include "et/trace/arena.h"
#include "et/trace/trace.h"

namespace et {

// Gathers changes to a trace, and makes them all at the end. Nodes are named by their place in the
// recorded trace throughout.
class TraceEditor {
 public:
  // Where added nodes go: into `parent`, before its child `before` or else last.
  struct Slot {
    NodeIndex parent = kNoNode;
    NodeIndex before = kNoNode;
  };

  explicit TraceEditor(const Trace& trace);

  const Trace& trace() const { return trace_; }
  const CallTree& tree() const { return tree_; }
  TraceArena& arena() { return *arena_; }
  std::int64_t node_count() const { return std::ssize(trace_.nodes) + added_; }

  Standing StandingOf(NodeIndex node) const { return standings_[node]; }
  void Set(NodeIndex node, Standing standing) { standings_[node] = standing; }
  void SupersedeInside(NodeIndex node);

  // For a tensor or storage that has none in the trace.
  std::int64_t NewId() { return ++last_tensor_id_; }
  // An address that passed to a new tensor unseen gets another id, from the node `from` on.
  void Rename(std::int64_t storage, NodeIndex from, std::int64_t to) {
    renamed_[storage][from] = to;
  }
  RecordedTensor Renamed(RecordedTensor tensor, NodeIndex at) const;

  Value Hold(const RecordedTensor& tensor);
  std::span<const Value> Hold(std::span<const Value> values);

  // A node of one of the operators in ops/added_ops.h.
  Node MakeCall(std::string_view op, std::string_view name, std::string_view text,
                std::span<const RecordedTensor> inputs, std::span<const Access> accesses,
                std::span<const RecordedTensor> outputs);
  // The first of `nodes` is the parent of the others.
  void Add(Slot slot, std::vector<Node> nodes);

  Trace Finish() &&;

 private:
  struct Addition {
    Slot slot;
    std::vector<Node> nodes;
  };

  NodeIndex LastInside(NodeIndex node) const;
  std::span<const Value> Rewritten(std::span<const Value> values, NodeIndex at);
  Node Edited(NodeIndex index);

  const Trace& trace_;
  const CallTree tree_;
  std::shared_ptr<TraceArena> arena_ = std::make_shared<TraceArena>();
  std::vector<Standing> standings_;
  std::unordered_map<std::int64_t, std::map<NodeIndex, std::int64_t>> renamed_;
  std::multimap<NodeIndex, Addition> additions_;  // By the node that follows them.
  std::int64_t added_ = 0;
  std::int64_t last_tensor_id_ = 0;
  NodeId last_node_id_ = 0;
};

}  // namespace et

#endif  // ET_PROGRAM_TRACE_EDITOR_H_
