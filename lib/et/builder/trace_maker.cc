#include "et/builder/trace_maker.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <nlohmann/json.hpp>

#include "et/ops/labels.h"

namespace et {
namespace {

using nlohmann::json;

// PyTorch's observer writes a node's arguments as four lists with the same nesting.
struct Columns {
  json values = json::array();
  json shapes = json::array();
  json strides = json::array();
  std::vector<std::string> types;

  explicit Columns(std::span<const Value> arguments) {
    for (const Value& argument : arguments) Add(argument);
  }

  void Add(json value, std::string type, json shape = json::array(), json stride = json::array()) {
    values.push_back(std::move(value));
    types.push_back(std::move(type));
    shapes.push_back(std::move(shape));
    strides.push_back(std::move(stride));
  }

  void Add(const Value& value) {
    if (const RecordedTensor* const tensor = value.tensor()) {
      const TensorLayout& layout = *tensor->layout;
      return Add({tensor->id, tensor->storage, 0, layout.numel, layout.item_size, layout.device},
                 "Tensor(" + layout.type_name + ")", layout.shape, layout.StridesOrContiguous());
    }
    if (const auto flag = value.boolean()) return Add(*flag, "Bool");
    if (const auto integer = value.integer()) return Add(*integer, "Int");
    if (const auto number = value.number()) return Add(*number, "Double");
    if (value.is(Value::Kind::kString)) return Add(value.text(), "String");
    if (!value.is(Value::Kind::kList)) return Add("<None>", "None");
    const Columns items(value.items());
    Add(items.values, fmt::format("GenericList[{}]", fmt::join(items.types, ",")), items.shapes,
        items.strides);
  }

  json ToJson() const {
    return {{"values", values}, {"shapes", shapes}, {"types", types}, {"strides", strides}};
  }
};

}  // namespace

TraceMaker::TraceMaker() { Add("[pytorch|profiler|execution_trace|process]", {}); }

Value TraceMaker::Tensor(const Sizes& shape, DType dtype) {
  const TensorLayout layout{.dtype = dtype,
                            .type_name = std::string(Describe(dtype).cpp_name),
                            .item_size = Describe(dtype).item_size,
                            .device = "cpu"};
  const RecordedTensor base{.storage = ++last_tensor_id_, .layout = &layout};
  return View(Value::Tensor(&base), shape);
}

Value TraceMaker::View(const Value& base, const Sizes& shape, const Sizes& strides) {
  TensorLayout layout = *base.tensor()->layout;
  layout.shape = shape;
  layout.numel = Product(shape);
  layout.strides.reset();
  layout.strides = strides.empty() ? layout.StridesOrContiguous() : strides;
  return Value::Tensor(arena_->Copy(
      RecordedTensor{++last_tensor_id_, base.tensor()->storage, 0, arena_->Intern(layout)}));
}

Value TraceMaker::Text(std::string_view text) {
  return Value::Text(Value::Kind::kString, arena_->Intern(text));
}

Value TraceMaker::List(const std::vector<Value>& items) {
  return Value::List(arena_->CopyArray<Value>(items));
}

Value TraceMaker::Ints(const Sizes& numbers) {
  std::vector<Value> items(numbers.size());
  std::ranges::transform(numbers, items.begin(), Value::Int);
  return List(items);
}

Node& TraceMaker::Add(std::string_view name, const std::vector<Value>& inputs,
                      const std::vector<Value>& outputs) {
  const auto index = static_cast<NodeIndex>(nodes_.size());
  return nodes_.emplace_back(Node{.id = index + 1,
                                  .parent_id = 1,
                                  .name = arena_->Intern(name),
                                  .inputs = List(inputs).items(),
                                  .outputs = List(outputs).items(),
                                  .record_id = index,
                                  .thread = 1,
                                  .file_position = index,
                                  .parent = index == 0 ? kNoNode : 0});
}

Node& TraceMaker::AddOperator(std::string_view schema, const std::vector<Value>& inputs,
                              const std::vector<Value>& outputs) {
  const OpSchema* const parsed = arena_->InternSchema(schema);
  Node& node = Add(parsed->name, inputs, outputs);
  node.schema = parsed;
  return node;
}

void TraceMaker::AddGroupTable(std::span<const DeclaredGroup> groups) {
  json rows = json::array();
  for (const DeclaredGroup& group : groups) {
    rows.push_back(
        {{"pg_name", group.name},
         {"ranks", group.members},
         {"group_size", group.members.empty() ? group.size : std::ssize(group.members)}});
  }
  Add(kGroupTableLabel, {Text(rows.dump())});
}

Node& TraceMaker::AddCall(const Collective& call, std::int64_t number, bool blocks,
                          std::optional<Value> buffer) {
  const RecordedGroup& group = call.group;
  const int role = call.root.value_or(call.peer.value_or(group.own_position.value_or(0)));
  std::vector inputs = {List({Value::Int(number), Value::Bool(IsTransfer(call.kind))}),
                        List({Text(group.name), Text(group.is_default ? "default_pg" : "")}),
                        Value::Int(role),
                        Text(SplitAtSpaces(Describe(call.kind).record_names).front()),
                        Ints({}),  // The next four: in and out splits, group start and stride.
                        Ints({}),
                        Value::Int(-1),
                        Value::Int(-1),
                        Value::Int(group.size.value_or(1)),
                        Value::Bool(!blocks)};
  if (IsBarrier(call.kind)) return Add(kParamCommsLabel, inputs);
  const Value input = buffer ? *buffer : Tensor(call.in_numel, call.dtype);
  inputs.insert(inputs.begin(), input);
  Node& node = Add(kParamCommsLabel, inputs,
                   {IsInPlace(call.kind) ? input : Tensor(call.out_numel, call.dtype)});
  if (call.tag != 0) node.attributes = {arena_->Copy(Attribute{"tag", Value::Int(call.tag)}), 1};
  return node;
}

void TraceMaker::AddWait(const Collective& call, std::int64_t number) {
  Add(kParamCommsLabel,
      {List({Value::Int(number), Value::Bool(IsTransfer(call.kind))}),
       List({Text(call.group.name)}), Value::Int(0), Text("wait"), Ints({}), Ints({})});
}

Trace TraceMaker::Finish() && {
  return {.schema = "1.1.1-chakra.0.0.4", .nodes = std::move(nodes_), .arena = std::move(arena_)};
}

std::string TraceJson(const Trace& trace) {
  std::vector<std::string> nodes;
  for (const Node& node : trace.nodes) {
    const auto attribute = [](const char* name, const char* type, const json& value) {
      return json{{"name", name}, {"type", type}, {"value", value}};
    };
    const json attributes = {
        attribute("rf_id", "uint64", node.record_id), attribute("tid", "uint64", node.thread),
        attribute("op_schema", "string", node.schema != nullptr ? node.schema->text : "")};
    nodes.push_back(fmt::format(
        R"({{"id": {}, "name": {}, "ctrl_deps": {}, "inputs": {}, "outputs": {}, "attrs": {}}})",
        node.id, json(node.name).dump(), node.parent_id, Columns(node.inputs).ToJson().dump(),
        Columns(node.outputs).ToJson().dump(), attributes.dump()));
  }
  return fmt::format(
      "{{\"schema\": \"{}\", \"pid\": 1, \"start_ts\": 0, \"nodes\": [\n{}\n], \"finish_ts\": "
      "0}}\n",
      trace.schema, fmt::join(nodes, ",\n"));
}

}  // namespace et
