#pragma once

#include <cstdint>
#include <map>
#include <memory>
#include <span>
#include <string_view>
#include <unordered_map>
#include <vector>

#include "et/ops/op_traits.h"
#include "et/program/program.h"

namespace et {

// Edits a program's nodes. It starts with the trace's nodes and collects additions and changes,
// which Finish applies. Until then every node keeps its index in the trace.
class Builder {
 public:
  // Where added nodes go: under `parent`, before its child `before`, or last if that is kNoNode.
  struct Slot {
    NodeIndex parent = kNoNode;
    NodeIndex before = kNoNode;
  };

  Builder(Trace trace, Program& program);
  // Call this once the nodes have their final arguments, before anything that reads the tree.
  void BuildTree() { program_.tree = CallTree(program_.nodes, program_.findings); }

  Program& program() { return program_; }
  const std::vector<Node>& nodes() const { return program_.nodes; }
  const CallTree& tree() const { return program_.tree; }
  TraceArena& arena() { return *arena_; }
  std::int64_t node_count() const { return std::ssize(nodes()) + added_; }

  Standing StandingOf(NodeIndex node) const { return standings_[node]; }
  void Set(NodeIndex node, Standing standing) { standings_[node] = standing; }
  void SupersedeInside(NodeIndex node);

  // Returns a new tensor or storage id that the trace does not use.
  std::int64_t NewId();
  // Gives `storage` the id `to` from node `from` on. Use it when the job reused an address for a
  // new tensor, and no node shows that allocation.
  void Rename(std::int64_t storage, NodeIndex from, std::int64_t to) {
    renamed_[storage][from] = to;
  }
  // Returns `tensor` with the storage id that Rename gives it at node `at`.
  RecordedTensor Renamed(RecordedTensor tensor, NodeIndex at) const;

  Value TensorValue(const RecordedTensor& tensor) { return Value::Tensor(arena_->Copy(tensor)); }
  // Returns a copy of `values` in which each tensor's storage id is `choose(tensor)`.
  template <typename Choice>
  std::span<const Value> WithStorages(std::span<const Value> values, const Choice& choose) {
    if (CountTensors(values) == 0) return values;
    const std::span<Value> copies = arena_->CopyArray(values);
    for (Value& value : copies) {
      if (const RecordedTensor* const tensor = value.tensor()) {
        value = TensorValue({tensor->id, choose(*tensor), tensor->offset, tensor->layout});
      } else if (value.is(Value::Kind::kList)) {
        value = Value::List(WithStorages(value.items(), choose));
      }
    }
    return copies;
  }
  void SetInputs(Node& node, std::span<const Value> inputs);

  // Makes a node that calls `op`, one of the operators in ops/added_ops.h.
  Node MakeCall(std::string_view op, std::string_view name, std::string_view text,
                std::span<const RecordedTensor> inputs, std::span<const Access> accesses,
                std::span<const RecordedTensor> outputs);
  // The first of `nodes` is the parent of the others.
  void Add(Slot slot, std::vector<Node> nodes);

  void Finish();

 private:
  struct Addition {
    Slot slot;
    std::vector<Node> nodes;
  };

  NodeIndex LastInside(NodeIndex node) const;
  void FindLastIds();
  Node EditedNode(NodeIndex index);

  Program& program_;
  std::shared_ptr<TraceArena> arena_ = std::make_shared<TraceArena>();
  std::vector<Standing> standings_;
  std::unordered_map<std::int64_t, std::map<NodeIndex, std::int64_t>> renamed_;
  std::multimap<NodeIndex, Addition> additions_;  // Keyed by the recorded node that follows.
  std::int64_t added_ = 0;
  std::int64_t last_tensor_id_ = 0;
  NodeId last_node_id_ = 0;  // 0 until FindLastIds has run.
};

}  // namespace et
