#include <algorithm>
#include <array>

#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/ops/op_info.h"
#include "et/ops/op_traits.h"

namespace et {
namespace {

using Count = std::optional<std::int64_t>;

// Counts a convolution's multiply-adds: one filter's worth per output element, or per input element
// if the convolution is transposed.
Count FilterCount(const Node& node, const Value& output) {
  const RecordedTensor* const weight = TensorOfRank(node.Argument("weight"), 1);
  const bool is_transposed = node.Argument("transposed").boolean().value_or(false);
  const RecordedTensor* const side = (is_transposed ? node.Argument("input") : output).tensor();
  if (weight == nullptr || side == nullptr) return std::nullopt;
  return SaturatingMultiply(side->numel(), Product(weight->shape().subspan(1)));
}

Count ConvolutionCount(const Node& node) {
  return node.outputs.empty() ? std::nullopt : FilterCount(node, node.outputs[0]);
}

Count ConvolutionBackwardCount(const Node& node) {
  const auto mask = node.Argument("output_mask").items();
  const auto gradients = std::ranges::count(mask.first(std::min<std::size_t>(mask.size(), 2)),
                                            std::optional(true), &Value::boolean);
  return SaturatingMultiply(FilterCount(node, node.Argument("grad_output")).value_or(0), gradients);
}

// Attention runs two matmuls as large as query @ key in the forward pass, and five in the backward.
Count AttentionCount(const Node& node) {
  const RecordedTensor* const query = TensorOfRank(node.Argument("query"), 2);
  const RecordedTensor* const key = TensorOfRank(node.Argument("key"), 2);
  if (query == nullptr || key == nullptr) return std::nullopt;
  return SaturatingMultiply(SaturatingMultiply(query->numel(), key->shape().end()[-2]),
                            IsBackward(node) ? 5 : 2);
}

// As AttentionCount, for kernels that may take all sequences packed into one dimension. It counts
// each as if it had the most keys; PackedShareOf corrects that where the offsets were recorded.
Count PackedAttentionCount(const Node& node) {
  const RecordedTensor* const query = TensorOfRank(node.Argument("query"), 3);
  const RecordedTensor* const key = TensorOfRank(node.Argument("key"), 3);
  if (query == nullptr || key == nullptr) return std::nullopt;
  // Only cuDNN has the heads before the sequence.
  const std::int64_t unpacked = key->shape()[Contains(node.name, "cudnn") ? 2 : 1];
  const std::int64_t keys = node.Argument("max_k").integer().value_or(
      node.Argument("max_seqlen_k").integer().value_or(unpacked));
  return SaturatingMultiply(SaturatingMultiply(query->numel(), std::max<std::int64_t>(keys, 0)),
                            IsBackward(node) ? 5 : 2);
}

// Each time step of each sequence is multiplied by every weight matrix: once in the forward pass
// and twice in the backward pass.
Count RecurrentCount(const Node& node) {
  const RecordedTensor* const input = TensorOfRank(node.Argument("input"), 2);
  if (input == nullptr || node.inputs.size() < 3) return std::nullopt;
  // oneDNN takes one layer's two matrices, and cuDNN a list of all weights and biases.
  const auto weights = node.inputs.subspan(1, node.inputs[1].tensor() != nullptr ? 2 : 1);
  std::int64_t elements = 0;
  ForEachTensor(weights, [&](const RecordedTensor& weight) {
    if (weight.shape().size() == 2) elements = SaturatingAdd(elements, weight.numel());
  });
  const std::int64_t steps = Product(input->shape().first(input->shape().size() - 1));
  return SaturatingMultiply(SaturatingMultiply(steps, elements), IsBackward(node) ? 2 : 1);
}

const std::array kNoPadding = {Value::Int(0)};
// The gradients to compute: input, weight and bias for batch norm; query, key and value, but not
// the mask, for attention.
const std::array kGradients = {Value::Bool(true), Value::Bool(true), Value::Bool(true),
                               Value::Bool(false)};

const Translation kAsConvolution = {"aten::convolution",
                                    {{"input", "self"}},
                                    {{"bias", {}},
                                     {"transposed", Value::Bool(false)},
                                     {"output_padding", Value::List(kNoPadding)}}};
const Translation kAsTransposedConvolution = {
    "aten::convolution", {{"input", "self"}}, {{"bias", {}}, {"transposed", Value::Bool(true)}}};
const Translation kAsBatchNorm = {"aten::native_batch_norm",
                                  {{"momentum", "exponential_average_factor"}, {"eps", "epsilon"}}};
const Translation kAsBatchNormBackward = {
    "aten::native_batch_norm_backward",
    {{"grad_out", "grad_output"}, {"save_invstd", "save_var"}, {"eps", "epsilon"}},
    {{"train", Value::Bool(true)}, {"output_mask", Value::List(std::span(kGradients).first(3))}}};

// The CPU's attention kernel has no dropout.
const Translation kAsCpuAttention = {"aten::_scaled_dot_product_flash_attention_for_cpu",
                                     {{"attn_mask", "attn_bias"}},
                                     {{"dropout_p", Value::Double(0)}}};
const Translation kAsCpuAttentionBackward = {
    "aten::_scaled_dot_product_flash_attention_for_cpu_backward",
    {{"attn_mask", "attn_bias"}, {"grad_out", "grad_out_"}},
    {{"dropout_p", Value::Double(0)}}};

// Efficient attention is the only CUDA attention kernel that takes both float32 and a mask.
const Translation kAsCudaAttention = {"aten::_scaled_dot_product_efficient_attention",
                                      {{"attn_bias", "attn_mask"}},
                                      {{"compute_log_sumexp", Value::Bool(true)}},
                                      /*is_efficient_attention=*/true};
const Translation kAsCudaAttentionBackward = {
    "aten::_scaled_dot_product_efficient_attention_backward",
    {{"attn_bias", "attn_mask"}, {"grad_out_", "grad_out"}},
    {{"philox_seed", {}}, {"philox_offset", {}}, {"grad_input_mask", Value::List(kGradients)}},
    /*is_efficient_attention=*/true};

// Convolutions, norms, attention and recurrent layers.
constexpr auto kLayerOps = std::to_array<OpInfo>({
    {.names =
         "aten::conv1d aten::conv2d aten::conv3d aten::conv_transpose1d aten::conv_transpose2d "
         "aten::conv_transpose3d aten::bilinear aten::_native_multi_head_attention",
     .is_layer = true},
    {.names = "aten::convolution",
     .multiply_adds = ConvolutionCount,
     .product = ProductKind::kConvolution},
    {.names = "aten::_convolution",
     .multiply_adds = ConvolutionCount,
     .product = ProductKind::kConvolution,
     .shows_cudnn_switches = true},
    {.names = "aten::convolution_backward",
     .multiply_adds = ConvolutionBackwardCount,
     .product = ProductKind::kConvolution},
    {.names = "aten::cudnn_convolution",
     .multiply_adds = ConvolutionCount,
     .product = ProductKind::kConvolution,
     .on_cpu = &kAsConvolution},
    {.names = "aten::cudnn_convolution_transpose",
     .is_layer = true,
     .on_cpu = &kAsTransposedConvolution},

    {.names = "aten::cudnn_batch_norm aten::miopen_batch_norm",
     .first_saved_state = 3,
     .on_cpu = &kAsBatchNorm},
    {.names = "aten::_batch_norm_impl_index aten::_batch_norm_with_update", .first_saved_state = 3},
    {.names = "aten::cudnn_batch_norm_backward aten::miopen_batch_norm_backward",
     .on_cpu = &kAsBatchNormBackward},

    {.names = "aten::scaled_dot_product_attention aten::_scaled_dot_product_attention_math "
              "aten::_scaled_dot_product_attention_math_for_mps "
              "aten::_scaled_dot_product_fused_attention_overrideable "
              "aten::_scaled_dot_product_fused_attention_overrideable_backward",
     .multiply_adds = AttentionCount,
     .product = ProductKind::kAttention,
     .chooses_kernels = true},
    {.names = "aten::_scaled_dot_product_flash_attention aten::_scaled_dot_product_cudnn_attention "
              "aten::_scaled_dot_product_efficient_attention",
     .multiply_adds = AttentionCount,
     .product = ProductKind::kAttention,
     .first_saved_state = 1,
     .on_cpu = &kAsCpuAttention},
    {.names = "aten::_flash_attention_forward aten::_efficient_attention_forward "
              "aten::_cudnn_attention_forward",
     .multiply_adds = PackedAttentionCount,
     .product = ProductKind::kAttention,
     .packs_sequences = true,
     .first_saved_state = 1},
    {.names = "aten::_flash_attention_backward aten::_efficient_attention_backward "
              "aten::_cudnn_attention_backward",
     .multiply_adds = PackedAttentionCount,
     .product = ProductKind::kAttention,
     .packs_sequences = true},
    {.names = "torch_attn::_varlen_attn torch_attn::_varlen_attn_out "
              "torch_attn::_varlen_attn_backward aten::_flash_attention_forward_no_dropout_inplace "
              "aten::_cudnn_attention_forward_no_dropout_inplace",
     .may_be_absent = true,
     .multiply_adds = PackedAttentionCount,
     .product = ProductKind::kAttention,
     .packs_sequences = true},
    {.names = "aten::_scaled_dot_product_flash_attention_backward "
              "aten::_scaled_dot_product_cudnn_attention_backward "
              "aten::_scaled_dot_product_efficient_attention_backward",
     .multiply_adds = AttentionCount,
     .product = ProductKind::kAttention,
     .on_cpu = &kAsCpuAttentionBackward},
    {.names = "aten::_scaled_dot_product_flash_attention_for_cpu",
     .multiply_adds = AttentionCount,
     .product = ProductKind::kAttention,
     .first_saved_state = 1,
     .on_cuda = &kAsCudaAttention},
    {.names = "aten::_scaled_dot_product_flash_attention_for_cpu_backward",
     .multiply_adds = AttentionCount,
     .product = ProductKind::kAttention,
     .on_cuda = &kAsCudaAttentionBackward},

    {.names = "aten::mkldnn_rnn_layer aten::_cudnn_rnn aten::miopen_rnn",
     .multiply_adds = RecurrentCount,
     .first_saved_state = 3},
    {.names = "aten::mkldnn_rnn_layer_backward aten::_cudnn_rnn_backward aten::miopen_rnn_backward",
     .multiply_adds = RecurrentCount},
});

}  // namespace

std::span<const OpInfo> LayerOps() { return kLayerOps; }

}  // namespace et
