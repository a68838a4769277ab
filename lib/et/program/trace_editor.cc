#include "et/program/trace_editor.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>
#include <string>
#include <tuple>
#include <utility>

namespace et {

TraceEditor::TraceEditor(const Trace& trace)
    : trace_(trace), tree_(trace), standings_(trace.nodes.size(), Standing::kRecorded) {
  constexpr std::int64_t kLeavesRoom = std::int64_t{1} << 62;
  for (const Node& node : trace.nodes) {
    last_node_id_ = std::clamp(node.id, last_node_id_, kLeavesRoom);
    for (const auto values : {node.inputs, node.outputs}) {
      ForEachTensor(values, [&](const RecordedTensor& tensor) {
        last_tensor_id_ =
            std::clamp(std::max(tensor.id, tensor.storage), last_tensor_id_, kLeavesRoom);
      });
    }
  }
}

void TraceEditor::SupersedeInside(NodeIndex node) {
  for (const NodeIndex inner : tree_.descendants(node)) Set(inner, Standing::kSuperseded);
}

RecordedTensor TraceEditor::Renamed(RecordedTensor tensor, NodeIndex at) const {
  const auto names = renamed_.find(tensor.storage);
  if (names == renamed_.end()) return tensor;
  const auto next = names->second.upper_bound(at);
  if (next != names->second.begin()) tensor.storage = std::prev(next)->second;
  return tensor;
}

Value TraceEditor::Hold(const RecordedTensor& tensor) {
  return Value::Tensor(&(arena_->NewArray<RecordedTensor>(1).front() = tensor));
}

std::span<const Value> TraceEditor::Hold(std::span<const Value> values) {
  const std::span<Value> held = arena_->NewArray<Value>(values.size());
  std::ranges::copy(values, held.begin());
  return held;
}

Node TraceEditor::MakeCall(std::string_view op, std::string_view name, std::string_view text,
                           std::span<const RecordedTensor> inputs, std::span<const Access> accesses,
                           std::span<const RecordedTensor> outputs) {
  const bool overwrites = std::ranges::count(accesses, Access::kOverwrite) > 0;
  std::string schema = fmt::format("{}(str text{}", op, overwrites ? ", *" : "");
  std::vector<Value> arguments = {Value::Text(Value::Kind::kString, arena_->Intern(text))};
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    schema += fmt::format(", Tensor{} t{}", accesses[i] >= Access::kUpdate ? "(a!)" : "", i);
    arguments.push_back(Hold(inputs[i]));
  }
  std::vector<Value> results;
  for (const RecordedTensor& output : outputs) results.push_back(Hold(output));
  const Value list = Value::List(Hold(results));
  return {.name = arena_->Intern(name),
          .schema = arena_->InternSchema(schema + ") -> Tensor[]"),
          .inputs = Hold(arguments),
          .outputs = Hold({&list, 1})};
}

NodeIndex TraceEditor::LastInside(NodeIndex node) const {
  const auto inner = tree_.descendants(node);
  return inner.empty() ? node : std::max(node, inner.back());
}

void TraceEditor::Add(Slot slot, std::vector<Node> nodes) {
  for (Node& node : nodes) {
    node.id = ++last_node_id_;
    node.parent_id = &node == nodes.data() ? trace_.nodes[slot.parent].id : nodes.front().id;
    node.thread = trace_.nodes[slot.parent].thread;
    node.has_exact_numbers = true;
    node.standing = Standing::kAdded;
  }
  added_ += std::ssize(nodes);
  additions_.emplace(slot.before != kNoNode ? slot.before : LastInside(slot.parent) + 1,
                     Addition{slot, std::move(nodes)});
}

std::span<const Value> TraceEditor::Rewritten(std::span<const Value> values, NodeIndex at) {
  const auto is_renamed = [&](const RecordedTensor& tensor) {
    return Renamed(tensor, at).storage != tensor.storage;
  };
  if (renamed_.empty() || !AnyTensor(values, is_renamed)) return values;
  const std::span<Value> copy = arena_->NewArray<Value>(values.size());
  std::ranges::transform(values, copy.begin(), [&](const Value& value) {
    if (value.tensor() != nullptr) return Hold(Renamed(*value.tensor(), at));
    return value.is(Value::Kind::kList) ? Value::List(Rewritten(value.items(), at)) : value;
  });
  return copy;
}

Node TraceEditor::Edited(NodeIndex index) {
  Node node = trace_.nodes[index];
  node.standing = standings_[index];
  const Value* const recorded = node.inputs.data();
  if (node.standing == Standing::kSuperseded) {
    node.schema = nullptr;
    node.inputs = node.outputs = {};
    node.attributes = {};
  }
  node.inputs = Rewritten(node.inputs, index);
  node.outputs = Rewritten(node.outputs, LastInside(index));
  if (node.inputs.data() != recorded) node.input_index = nullptr;
  return node;
}

Trace TraceEditor::Finish() && {
  const auto count = static_cast<NodeIndex>(trace_.nodes.size());
  Trace edited{trace_.schema, trace_.origin, {}, trace_.is_whole, trace_.findings};
  edited.nodes.reserve(node_count());
  std::vector<NodeIndex> places(count);
  std::vector<NodeIndex> recorded_parents;  // None for a node whose parent is added.
  // An added node ends just before the recorded one that it precedes or lies in.
  std::vector<std::tuple<std::int32_t, NodeIndex, NodeIndex>> exits;
  auto addition = additions_.begin();
  for (NodeIndex index = 0; index <= count; ++index) {
    for (; addition != additions_.end() && addition->first == index; ++addition) {
      const auto& [slot, nodes] = addition->second;
      const Node& next = trace_.nodes[slot.before != kNoNode ? slot.before : slot.parent];
      const auto first = static_cast<NodeIndex>(edited.nodes.size());
      for (NodeIndex i = 0; i < std::ssize(nodes); ++i) {
        exits.emplace_back(next.file_position, first + (i == 0 ? nodes.size() : i) - 1, first + i);
        recorded_parents.push_back(i == 0 ? slot.parent : kNoNode);
        edited.nodes.emplace_back(nodes[i]).parent = i == 0 ? kNoNode : first;
      }
    }
    if (index == count) break;
    places[index] = static_cast<NodeIndex>(edited.nodes.size());
    exits.emplace_back(trace_.nodes[index].file_position, node_count(), places[index]);
    recorded_parents.push_back(trace_.nodes[index].parent);
    edited.nodes.push_back(Edited(index));
  }
  // A file that a tool has sorted does not tell when nodes ended, and must not seem to.
  if (tree_.knows_exit_order()) std::ranges::sort(exits);
  for (std::size_t i = 0; i < exits.size(); ++i) {
    edited.nodes[std::get<2>(exits[i])].file_position = static_cast<std::int32_t>(i);
    if (recorded_parents[i] != kNoNode) edited.nodes[i].parent = places[recorded_parents[i]];
  }
  using Arenas = std::pair<std::shared_ptr<const TraceArena>, std::shared_ptr<const TraceArena>>;
  edited.arena = {std::make_shared<Arenas>(trace_.arena, arena_), arena_.get()};
  return edited;
}

}  // namespace et
