#pragma once

#include <string_view>

// The schemas of the operators that are timed to measure a machine.
namespace et::probe {

inline constexpr std::string_view kNegate = "aten::neg(Tensor self) -> Tensor";
inline constexpr std::string_view kMultiply =
    "aten::mul.Tensor(Tensor self, Tensor other) -> Tensor";
inline constexpr std::string_view kGelu =
    "aten::gelu(Tensor self, *, str approximate='none') -> Tensor";
inline constexpr std::string_view kSort =
    "aten::sort(Tensor self, int dim=-1, bool descending=False) -> (Tensor values, Tensor indices)";
inline constexpr std::string_view kMatrixProduct = "aten::mm(Tensor self, Tensor mat2) -> Tensor";
inline constexpr std::string_view kConvolution =
    "aten::convolution(Tensor input, Tensor weight, Tensor? bias, SymInt[] stride, SymInt[] "
    "padding, SymInt[] dilation, bool transposed, SymInt[] output_padding, SymInt groups) -> "
    "Tensor";
inline constexpr std::string_view kConvolutionBackward =
    "aten::convolution_backward(Tensor grad_output, Tensor input, Tensor weight, SymInt[]? "
    "bias_sizes, SymInt[] stride, SymInt[] padding, SymInt[] dilation, bool transposed, SymInt[] "
    "output_padding, SymInt groups, bool[3] output_mask) -> (Tensor, Tensor, Tensor)";
inline constexpr std::string_view kAttention =
    "aten::_scaled_dot_product_flash_attention_for_cpu(Tensor query, Tensor key, Tensor value, "
    "float dropout_p=0., bool is_causal=False, *, Tensor? attn_mask=None, float? scale=None) -> "
    "(Tensor output, Tensor logsumexp)";
inline constexpr std::string_view kAttentionBackward =
    "aten::_scaled_dot_product_flash_attention_for_cpu_backward(Tensor grad_out, Tensor query, "
    "Tensor key, Tensor value, Tensor out, Tensor logsumexp, float dropout_p, bool is_causal, *, "
    "Tensor? attn_mask=None, float? scale=None) -> (Tensor grad_query, Tensor grad_key, Tensor "
    "grad_value)";

}  // namespace et::probe
