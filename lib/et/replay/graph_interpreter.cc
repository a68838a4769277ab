#include "et/replay/added_operators.h"

#include <ATen/ops/zeros.h>

#include <ranges>
#include <unordered_map>
#include <utility>

#include "et/ops/op_traits.h"
#include "et/replay/output_check.h"

namespace et {
namespace {

class GraphInterpreter : public AddedOperator {
 public:
  GraphInterpreter(const Node& graph, const Device& device)
      : device_(device), outputs_(TensorsOf(graph.outputs)) {
    ForEachTensor(graph.inputs,
                  [&](const RecordedTensor& input) { inputs_.push_back(SlotOf(input)); });
  }

  // Appends a node. `op` is null for a no-op (see IsHint), which returns its first input.
  void Add(const Node& node, std::unique_ptr<BoundOperator> op) {
    Inner inner{.node = &node, .op = std::move(op), .results = TensorsOf(node.outputs)};
    ForEachTensor(node.inputs,
                  [&](const RecordedTensor& input) { inner.inputs.push_back(SlotOf(input)); });
    for (const RecordedTensor* result : inner.results) inner.outputs.push_back(SlotOf(*result));
    operators_.push_back(std::move(inner));
  }

  void PlanFrees() {
    for (const RecordedTensor* output : outputs_) output_slots_.push_back(SlotOf(*output));
    std::vector<bool> is_needed(slots_.size());
    for (const std::size_t slot : output_slots_) is_needed[slot] = true;
    for (auto& inner : std::views::reverse(operators_)) {
      for (const auto* slots : {&inner.outputs, &inner.inputs}) {
        for (const std::size_t slot : *slots) {
          if (!is_needed[slot]) inner.frees.push_back(slot);
          is_needed[slot] = true;
        }
      }
    }
  }

  void Call(std::span<const at::Tensor* const> inputs, std::vector<at::Tensor>& outputs) override {
    std::vector<at::Tensor> tensors(slots_.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      if (inputs[i] != nullptr) tensors[inputs_[i]] = *inputs[i];
    }
    std::vector<const at::Tensor*> arguments;
    std::vector<at::Tensor> results;
    for (const Inner& inner : operators_) {
      arguments.clear();
      for (const std::size_t slot : inner.inputs) arguments.push_back(&tensors[slot]);
      if (inner.op != nullptr) {
        inner.op->Call(arguments, results);
      } else {
        results.assign(inner.outputs.size(), arguments.empty() ? at::Tensor() : *arguments[0]);
      }
      for (std::size_t i = 0; i < inner.outputs.size(); ++i) {
        tensors[inner.outputs[i]] = InSavedLayout(std::move(results[i]), inner, i);
      }
      for (const std::size_t slot : inner.frees) tensors[slot].reset();
    }
    outputs.clear();
    for (std::size_t i = 0; i < outputs_.size(); ++i) {
      const at::Tensor& output = tensors[output_slots_[i]];
      outputs.push_back(HasShapeAndType(output, *outputs_[i]) ? output : Zeros(*outputs_[i]));
    }
  }

 private:
  struct Inner {
    const Node* node;
    std::unique_ptr<BoundOperator> op;
    TensorList results;
    std::vector<std::size_t> inputs;
    std::vector<std::size_t> outputs;
    std::vector<std::size_t> frees;
  };

  std::size_t SlotOf(const RecordedTensor& tensor) {
    return slots_.try_emplace(tensor.id, slots_.size()).first->second;
  }

  at::Tensor Zeros(const RecordedTensor& recorded) const {
    return at::zeros(recorded.layout->shape,
                     at::TensorOptions(device_.Place(recorded.layout->device))
                         .dtype(ScalarTypeOf(recorded.dtype())));
  }

  // Returns `result` in the layout that the saved graph has for it, which later views rely on. Only
  // an operator's first result must have the saved shape: the others may be state for the backward
  // pass, which differs between devices.
  at::Tensor InSavedLayout(at::Tensor result, const Inner& inner, std::size_t position) const {
    const RecordedTensor& saved = *inner.results[position];
    const bool has_shape =
        result.defined() && result.sizes() == at::IntArrayRef(saved.layout->shape);
    TORCH_CHECK(has_shape || position > 0, inner.node->name,
                " gave another shape than its graph has");
    if (!has_shape) return result.defined() ? result : Zeros(saved);
    if (SharesInputStorage(*inner.node, saved)) return result;
    if (const c10::Device place = device_.Place(saved.layout->device);
        position == 0 && result.device() != place) {
      result = result.to(place);
    }
    const bool fits = HasShapeAndType(result, saved) && HasStrides(result, *saved.layout);
    return fits ? result : Restrided(result, saved);
  }

  const Device& device_;
  TensorList outputs_;
  std::unordered_map<std::int64_t, std::size_t> slots_;  // By tensor id.
  std::vector<std::size_t> inputs_;
  std::vector<std::size_t> output_slots_;
  std::vector<Inner> operators_;
};

}  // namespace

Result<std::unique_ptr<AddedOperator>> BindGraph(const Program& program, NodeIndex graph,
                                                 const Device& device) {
  auto interpreter = std::make_unique<GraphInterpreter>(program.nodes[graph], device);
  for (const NodeIndex index : program.tree.children(graph)) {
    const Node& node = program.nodes[index];
    auto bound = IsHint(node) ? std::unique_ptr<BoundOperator>() : BindOperator(node, device);
    if (!bound.ok()) return bound.error();
    interpreter->Add(node, *std::move(bound));
  }
  interpreter->PlanFrees();
  return std::unique_ptr<AddedOperator>(std::move(interpreter));
}

}  // namespace et
