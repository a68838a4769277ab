#include "et/builder/graph_call.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <set>
#include <string>
#include <utility>

#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/ops/added_ops.h"

namespace et {
namespace {

// Calls that run the same graph on tensors of the same layouts get the same hash.
std::uint64_t HashOfGraph(std::span<const Node> nodes) {
  std::map<std::int64_t, std::size_t> numbers;
  std::uint64_t hash = 0;
  for (const Node& node : nodes) {
    std::string text = node.schema->FullName() + ToText(node.inputs) + ToText(node.outputs);
    for (const auto values : {node.inputs, node.outputs}) {
      ForEachTensor(values, [&](const RecordedTensor& tensor) {
        text +=
            fmt::format("{}{}{}", numbers.try_emplace(tensor.id, numbers.size()).first->second,
                        FormatList(tensor.layout->StridesOrContiguous()), tensor.layout->device);
      });
    }
    hash = Mix(hash, std::hash<std::string>()(text));
  }
  return hash;
}

}  // namespace

GraphCall::GraphCall(SavedGraph graph, Builder& builder, std::span<const RecordedTensor> inputs)
    : graph_(std::move(graph)), builder_(builder), use_counts_(graph_.tensors.size()) {
  std::map<std::int64_t, std::int64_t> storages;
  for (const SavedGraph::Tensor& saved : graph_.tensors) {
    by_storage_.emplace(saved.storage, tensors_.size());
    tensors_.push_back({builder.NewId(),
                        storages.try_emplace(saved.storage, builder.NewId()).first->second,
                        saved.offset, builder.arena().Intern(saved.layout)});
  }
  for (const SavedGraph::Operator& op : graph_.operators) {
    for (const std::size_t used : op.uses) ++use_counts_[used];
  }
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    Tie(graph_.inputs[i], inputs[i]);
    input_storages_.push_back(inputs[i].storage);
  }
  std::ranges::sort(input_storages_);
}

bool GraphCall::Fit(const SavedGraph& graph, std::span<const std::size_t> declared,
                    std::span<const RecordedTensor> tensors) {
  return std::ranges::equal(declared, tensors, [&](std::size_t number, const RecordedTensor& real) {
    const TensorLayout& layout = graph.tensors[number].layout;
    return layout.dtype == real.dtype() && layout.shape == real.layout->shape;
  });
}

bool GraphCall::AliasesInput(std::size_t tensor) const {
  return std::ranges::binary_search(input_storages_, tensors_[tensor].storage);
}

void GraphCall::Tie(std::size_t tensor, const RecordedTensor& recorded) {
  const auto [first, last] = by_storage_.equal_range(graph_.tensors[tensor].storage);
  for (auto view = first; view != last; ++view) {
    tensors_[view->second].storage = recorded.storage;
    tensors_[view->second].offset =
        SaturatingAdd(graph_.tensors[view->second].offset, recorded.offset);
  }
  tensors_[tensor] = recorded;
}

void GraphCall::Return(std::size_t tensor, const RecordedTensor& recorded) {
  returned_.try_emplace(tensor, recorded).first->second.id = tensors_[tensor].id;
}

std::size_t GraphCall::Copy(std::size_t tensor) {
  const std::size_t copy = tensors_.size();
  TensorLayout dense = *tensors_[tensor].layout;
  dense.strides.reset();
  dense.strides = dense.StridesOrContiguous();
  graph_.tensors.push_back({dense, -kSaturated + static_cast<std::int64_t>(copy)});
  tensors_.push_back({builder_.NewId(), builder_.NewId(), 0, builder_.arena().Intern(dense)});
  use_counts_.push_back(0);
  ++use_counts_[tensor];
  using enum Value::Kind;
  graph_.operators.push_back({std::string(kCloneSchema),
                              {{.kind = kTensor, .tensor = tensor}, {kInt, Value::Int(0)}},
                              {{.kind = kTensor, .tensor = copy}},
                              {tensor},
                              {copy}});
  return copy;
}

Value GraphCall::ValueOf(const SavedGraph::Argument& argument) {
  using enum Value::Kind;
  if (argument.kind == kTensor) return builder_.TensorValue(tensors_[argument.tensor]);
  if (argument.kind == kList) return Value::List(ValuesOf(argument.items));
  return argument.kind == kString || argument.kind == kDevice
             ? Value::Text(argument.kind, builder_.arena().Intern(argument.text))
             : argument.number;
}

std::span<const Value> GraphCall::ValuesOf(std::span<const SavedGraph::Argument> arguments) {
  const std::span<Value> values = builder_.arena().NewArray<Value>(arguments.size());
  for (std::size_t i = 0; i < values.size(); ++i) values[i] = ValueOf(arguments[i]);
  return values;
}

void GraphCall::AddPart(std::span<const std::size_t> operators, Builder::Slot slot,
                        std::string_view op, std::string_view name, std::int64_t record_id) {
  if (operators.empty()) return;
  std::vector<Node> nodes(1);  // The call, and then its children.
  std::vector<RecordedTensor> inputs;
  std::set<std::int64_t> known;    // Tensors, by id.
  std::set<std::int64_t> written;  // Storages.
  std::map<std::size_t, std::size_t> uses_here;
  for (const std::size_t number : operators) {
    const SavedGraph::Operator& saved = graph_.operators[number];
    const OpSchema* const schema = builder_.arena().InternSchema(saved.schema);
    const Node& node = nodes.emplace_back(Node{.name = schema->name,
                                               .schema = schema,
                                               .inputs = ValuesOf(saved.inputs),
                                               .outputs = ValuesOf(saved.outputs)});
    const SmallVector<Access> accesses = AccessesOf(node);
    for (std::size_t i = 0; i < saved.uses.size(); ++i) {
      const RecordedTensor& used = tensors_[saved.uses[i]];
      ++uses_here[saved.uses[i]];
      if (known.insert(used.id).second) inputs.push_back(used);
      if (accesses[i] >= Access::kUpdate) written.insert(used.storage);
    }
    for (const std::size_t result : saved.results) known.insert(tensors_[result].id);
  }
  std::vector<RecordedTensor> outputs;
  for (const std::size_t number : operators) {
    for (const std::size_t result : graph_.operators[number].results) {
      if (const auto returned = returned_.find(result); returned != returned_.end()) {
        outputs.push_back(tensors_[result] = returned->second);
      } else if (uses_here[result] < use_counts_[result]) {
        outputs.push_back(tensors_[result]);
      }
    }
  }
  std::vector<Access> accesses;
  accesses.reserve(inputs.size());
  for (const RecordedTensor& input : inputs) {
    accesses.push_back(written.contains(input.storage) ? Access::kUpdate : Access::kRead);
  }
  // The call's text holds a hash that covers the call too, so first make the call with no text.
  nodes.front() = builder_.MakeCall(op, name, "", inputs, accesses, outputs);
  const std::string text =
      fmt::format("{} {:016x}{}", graph_.pass, HashOfGraph(nodes),
                  graph_.has_flex_attention ? fmt::format(" {}", kFlexAttention) : "");
  nodes.front() = builder_.MakeCall(op, name, text, inputs, accesses, outputs);
  nodes.front().record_id = record_id;
  builder_.Add(slot, std::move(nodes));
}

}  // namespace et
