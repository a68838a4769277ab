#include "et/builder/builder.h"

#include <fmt/format.h>

#include <algorithm>
#include <string>
#include <tuple>
#include <utility>

namespace et {

Builder::Builder(Trace trace, Program& program)
    : program_(program), standings_(trace.nodes.size(), Standing::kRecorded) {
  program.schema = std::move(trace.schema);
  program.origin = std::move(trace.origin);
  program.is_whole = trace.is_whole;
  program.findings = std::move(trace.findings);
  program.nodes = std::move(trace.nodes);
  program.arenas = {std::move(trace.arena), arena_};
}

std::int64_t Builder::NewId() {
  FindLastIds();
  return ++last_tensor_id_;
}

// Finds the largest ids in the trace. It runs on first use, since most programs add no nodes.
void Builder::FindLastIds() {
  if (last_node_id_ > 0) return;
  last_node_id_ = 1;
  constexpr std::int64_t kMaxRecordedId = std::int64_t{1} << 62;  // New ids must not overflow.
  for (const Node& node : nodes()) {
    last_node_id_ = std::clamp(node.id, last_node_id_, kMaxRecordedId);
    for (const auto values : {node.inputs, node.outputs}) {
      ForEachTensor(values, [&](const RecordedTensor& tensor) {
        last_tensor_id_ =
            std::clamp(std::max(tensor.id, tensor.storage), last_tensor_id_, kMaxRecordedId);
      });
    }
  }
}

void Builder::SupersedeInside(NodeIndex node) {
  for (const NodeIndex inner : tree().descendants(node)) Set(inner, Standing::kSuperseded);
}

RecordedTensor Builder::Renamed(RecordedTensor tensor, NodeIndex at) const {
  const auto names = renamed_.find(tensor.storage);
  if (names == renamed_.end()) return tensor;
  const auto next = names->second.upper_bound(at);
  if (next != names->second.begin()) tensor.storage = std::prev(next)->second;
  return tensor;
}

void Builder::SetInputs(Node& node, std::span<const Value> inputs) {
  node.inputs = inputs;
  if (node.input_index != nullptr) IndexInputs(node, *arena_);
}

Node Builder::MakeCall(std::string_view op, std::string_view name, std::string_view text,
                       std::span<const RecordedTensor> inputs, std::span<const Access> accesses,
                       std::span<const RecordedTensor> outputs) {
  const bool overwrites = std::ranges::count(accesses, Access::kOverwrite) > 0;
  std::string schema = fmt::format("{}(str text{}", op, overwrites ? ", *" : "");
  std::vector<Value> arguments = {Value::Text(Value::Kind::kString, arena_->Intern(text))};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    schema += fmt::format(", Tensor{} t{}", accesses[i] >= Access::kUpdate ? "(a!)" : "", i);
    arguments.push_back(TensorValue(inputs[i]));
  }
  std::vector<Value> results;
  for (const RecordedTensor& output : outputs) results.push_back(TensorValue(output));
  const Value list = Value::List(arena_->CopyArray<Value>(results));
  return {.name = arena_->Intern(name),
          .schema = arena_->InternSchema(schema + ") -> Tensor[]"),
          .inputs = arena_->CopyArray<Value>(arguments),
          .outputs = {arena_->Copy(list), 1}};
}

NodeIndex Builder::LastInside(NodeIndex node) const {
  const auto inner = tree().descendants(node);
  return inner.empty() ? node : std::max(node, inner.back());
}

void Builder::Add(Slot slot, std::vector<Node> nodes) {
  FindLastIds();
  for (Node& node : nodes) {
    node.id = ++last_node_id_;
    node.parent_id = &node == nodes.data() ? program_.nodes[slot.parent].id : nodes.front().id;
    node.thread = program_.nodes[slot.parent].thread;
    node.has_exact_numbers = true;
    node.standing = Standing::kAdded;
  }
  added_ += std::ssize(nodes);
  additions_.emplace(slot.before != kNoNode ? slot.before : LastInside(slot.parent) + 1,
                     Addition{slot, std::move(nodes)});
}

Node Builder::EditedNode(NodeIndex index) {
  Node node = program_.nodes[index];
  node.standing = standings_[index];
  if (node.standing == Standing::kSuperseded) {
    node.schema = nullptr;
    node.inputs = node.outputs = {};
    node.attributes = {};
  }
  const auto renamed = [&](std::span<const Value> values, NodeIndex at) {
    const auto storage_of = [&](const RecordedTensor& tensor) {
      return Renamed(tensor, at).storage;
    };
    return renamed_.empty() ? values : WithStorages(values, storage_of);
  };
  SetInputs(node, renamed(node.inputs, index));
  node.outputs = renamed(node.outputs, LastInside(index));
  return node;
}

void Builder::Finish() {
  const auto count = static_cast<NodeIndex>(program_.nodes.size());
  std::vector<Node> merged;
  merged.reserve(node_count());
  std::vector<NodeIndex> new_indices(count);
  std::vector<NodeIndex> recorded_parents;  // kNoNode if the parent is an added node.
  // Sort keys for the order in which nodes ended; the last element is the node's new index. An
  // added node ends just before the recorded node that follows or contains it.
  std::vector<std::tuple<std::int32_t, NodeIndex, NodeIndex>> exits;
  auto addition = additions_.begin();
  for (NodeIndex index = 0; index <= count; ++index) {
    for (; addition != additions_.end() && addition->first == index; ++addition) {
      const auto& [slot, nodes] = addition->second;
      const Node& next = program_.nodes[slot.before != kNoNode ? slot.before : slot.parent];
      const auto first = static_cast<NodeIndex>(merged.size());
      for (NodeIndex i = 0; i < std::ssize(nodes); ++i) {
        exits.emplace_back(next.file_position, first + (i == 0 ? nodes.size() : i) - 1, first + i);
        recorded_parents.push_back(i == 0 ? slot.parent : kNoNode);
        merged.emplace_back(nodes[i]).parent = i == 0 ? kNoNode : first;
      }
    }
    if (index == count) break;
    new_indices[index] = static_cast<NodeIndex>(merged.size());
    exits.emplace_back(program_.nodes[index].file_position, node_count(), new_indices[index]);
    recorded_parents.push_back(program_.nodes[index].parent);
    merged.push_back(EditedNode(index));
  }
  // `file_position` normally gives the order in which nodes ended. If a tool sorted the file, keep
  // the start order instead, so that the rebuilt CallTree also distrusts the positions.
  if (tree().knows_exit_order()) std::ranges::sort(exits);
  for (std::size_t i = 0; i < exits.size(); ++i) {
    merged[std::get<2>(exits[i])].file_position = static_cast<std::int32_t>(i);
    if (recorded_parents[i] != kNoNode) merged[i].parent = new_indices[recorded_parents[i]];
  }
  program_.nodes = std::move(merged);
  BuildTree();
}

}  // namespace et
