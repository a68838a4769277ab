#include "et/plan/flops.h"

#include <algorithm>
#include <optional>

#include "et/base/numbers.h"
#include "et/base/text.h"

namespace et {
namespace {

const RecordedTensor* Shaped(const Value& value, std::size_t least_rank) {
  const RecordedTensor* const tensor = value.tensor();
  return tensor != nullptr && tensor->shape().size() >= least_rank ? tensor : nullptr;
}

std::optional<std::int64_t> ProductMacs(const Node& node, std::string_view left_operand) {
  const RecordedTensor* const left = Shaped(node.Argument(left_operand), 1);
  const RecordedTensor* const result = node.outputs.empty() ? nullptr : node.outputs[0].tensor();
  if (left == nullptr || result == nullptr) return std::nullopt;
  return SaturatingMultiply(result->numel(), left->shape().back());
}

// Each element on the side that the filter slides over meets one filter.
std::optional<std::int64_t> ConvolutionMacs(const Node& node, const Value& output) {
  const RecordedTensor* const weight = Shaped(node.Argument("weight"), 1);
  const bool is_transposed = node.Argument("transposed").boolean().value_or(false);
  const RecordedTensor* const side = (is_transposed ? node.Argument("input") : output).tensor();
  if (weight == nullptr || side == nullptr) return std::nullopt;
  return SaturatingMultiply(side->numel(), Product(weight->shape().subspan(1)));
}

// The forward pass has two products of this size, the backward pass five.
std::optional<std::int64_t> AttentionMacs(const Node& node) {
  const RecordedTensor* const query = Shaped(node.Argument("query"), 2);
  const RecordedTensor* const key = Shaped(node.Argument("key"), 2);
  if (query == nullptr || key == nullptr) return std::nullopt;
  return SaturatingMultiply(SaturatingMultiply(query->numel(), key->shape().end()[-2]),
                            node.name.ends_with("backward") ? 5 : 2);
}

// For products whose result does not show all of the work: each element meets a row of the right.
std::optional<std::int64_t> SummedProductMacs(const Node& node, std::string_view left_operand,
                                              std::string_view right_operand) {
  const RecordedTensor* const left = Shaped(node.Argument(left_operand), 1);
  const RecordedTensor* const right = Shaped(node.Argument(right_operand), 1);
  if (left == nullptr || right == nullptr) return std::nullopt;
  return SaturatingMultiply(left->numel(), right->shape().back());
}

// Each step of each sequence meets every weight matrix once, and twice in the backward pass.
std::optional<std::int64_t> RecurrentMacs(const Node& node) {
  const RecordedTensor* const input = Shaped(node.Argument("input"), 2);
  if (input == nullptr || node.inputs.size() < 3) return std::nullopt;
  // oneDNN takes one layer's two matrices, and cuDNN a list of all weights and biases.
  const auto weights = node.inputs.subspan(1, node.inputs[1].tensor() != nullptr ? 2 : 1);
  std::int64_t elements = 0;
  ForEachTensor(weights, [&](const RecordedTensor& weight) {
    if (weight.shape().size() == 2) elements = SaturatingAdd(elements, weight.numel());
  });
  const std::int64_t steps = Product(input->shape().first(input->shape().size() - 1));
  return SaturatingMultiply(SaturatingMultiply(steps, elements),
                            node.name.ends_with("backward") ? 2 : 1);
}

std::optional<std::int64_t> OwnMacs(const Node& node) {
  std::string_view name = node.name;
  if (name.ends_with('_')) name.remove_suffix(1);
  if (IsOneOf(name, {"aten::mm", "aten::bmm", "aten::matmul", "aten::mv", "aten::dot", "aten::vdot",
                     "aten::_scaled_mm", "aten::_scaled_mm_v2", "aten::_int_mm",
                     "aten::_weight_int8pack_mm", "aten::_weight_int4pack_mm",
                     "aten::_weight_int4pack_mm_for_cpu"})) {
    return ProductMacs(node, "self");
  }
  if (name == "aten::linear") return ProductMacs(node, "input");
  if (name == "aten::addmm" || name == "aten::_addmm_activation") {
    return ProductMacs(node, "mat1");
  }
  if (name == "aten::addmv") return ProductMacs(node, "mat");
  if (name == "aten::baddbmm") return ProductMacs(node, "batch1");
  if (name == "aten::addbmm") return SummedProductMacs(node, "batch1", "batch2");
  if (name == "aten::_grouped_mm" || name == "aten::_scaled_grouped_mm") {
    return SummedProductMacs(node, "self", "mat2");
  }
  if (IsOneOf(name,
              {"aten::mkldnn_rnn_layer", "aten::mkldnn_rnn_layer_backward", "aten::_cudnn_rnn",
               "aten::_cudnn_rnn_backward", "aten::miopen_rnn", "aten::miopen_rnn_backward"})) {
    return RecurrentMacs(node);
  }
  if (Contains(name, "scaled_dot_product")) return AttentionMacs(node);
  if (IsOneOf(name, {"aten::convolution", "aten::_convolution", "aten::cudnn_convolution"}) &&
      !node.outputs.empty()) {
    return ConvolutionMacs(node, node.outputs[0]);
  }
  if (name != "aten::convolution_backward") return std::nullopt;
  const auto mask = node.Argument("output_mask").items();
  const auto gradients = std::ranges::count(mask.first(std::min<std::size_t>(mask.size(), 2)),
                                            std::optional(true), &Value::boolean);
  return SaturatingMultiply(ConvolutionMacs(node, node.Argument("grad_output")).value_or(0),
                            gradients);
}

}  // namespace

std::int64_t CountFlops(const Trace& trace, const CallTree& tree, NodeIndex node) {
  if (const auto own = OwnMacs(trace.nodes[node])) return SaturatingMultiply(*own, 2);
  std::int64_t macs = 0;
  const auto inner = tree.descendants(node);
  for (std::size_t i = 0; i < inner.size(); ++i) {
    if (const auto own = OwnMacs(trace.nodes[inner[i]])) {
      macs = SaturatingAdd(macs, *own);
      i += tree.descendants(inner[i]).size();
    }
  }
  return SaturatingMultiply(macs, 2);
}

}  // namespace et
