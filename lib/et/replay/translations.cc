#include "et/replay/translations.h"

#include <algorithm>
#include <array>
#include <vector>

#include "et/base/text.h"

namespace et {
namespace {

std::vector<Translation> BuildTable() {
  static const std::array kZero = {Value::Int(0)};
  static const std::array kAllGradients = {Value::Bool(true), Value::Bool(true), Value::Bool(true)};
  std::vector<Translation> table = {
      {"aten::cudnn_convolution",
       "aten::convolution",
       {{"input", "self"}},
       {{"bias", {}}, {"transposed", Value::Bool(false)}, {"output_padding", Value::List(kZero)}}},
      {"aten::cudnn_convolution_transpose",
       "aten::convolution",
       {{"input", "self"}},
       {{"bias", {}}, {"transposed", Value::Bool(true)}}},
      {"aten::pin_memory", "aten::clone"},
      {"aten::_pin_memory", "aten::clone"},
  };
  for (const std::string_view from : {"aten::cudnn_batch_norm", "aten::miopen_batch_norm"}) {
    table.push_back({from,
                     "aten::native_batch_norm",
                     {{"momentum", "exponential_average_factor"}, {"eps", "epsilon"}}});
  }
  for (const std::string_view from :
       {"aten::cudnn_batch_norm_backward", "aten::miopen_batch_norm_backward"}) {
    table.push_back({from,
                     "aten::native_batch_norm_backward",
                     {{"grad_out", "grad_output"}, {"save_invstd", "save_var"}, {"eps", "epsilon"}},
                     {{"train", Value::Bool(true)}, {"output_mask", Value::List(kAllGradients)}}});
  }
  // The CPU's attention kernel has no dropout.
  for (const std::string_view from : {"aten::_scaled_dot_product_flash_attention",
                                      "aten::_scaled_dot_product_efficient_attention",
                                      "aten::_scaled_dot_product_cudnn_attention"}) {
    table.push_back({from,
                     "aten::_scaled_dot_product_flash_attention_for_cpu",
                     {{"attn_mask", "attn_bias"}},
                     {{"dropout_p", Value::Double(0)}}});
  }
  for (const std::string_view from : {"aten::_scaled_dot_product_flash_attention_backward",
                                      "aten::_scaled_dot_product_efficient_attention_backward",
                                      "aten::_scaled_dot_product_cudnn_attention_backward"}) {
    table.push_back({from,
                     "aten::_scaled_dot_product_flash_attention_for_cpu_backward",
                     {{"attn_mask", "attn_bias"}, {"grad_out", "grad_out_"}},
                     {{"dropout_p", Value::Double(0)}}});
  }
  return table;
}

}  // namespace

std::span<const Translation> CpuTranslations() {
  static const std::vector<Translation> kTable = BuildTable();
  return kTable;
}

std::span<const Translation> CudaTranslations() {
  static const std::array kGradients = {Value::Bool(true), Value::Bool(true), Value::Bool(true),
                                        Value::Bool(false)};
  // Of CUDA's attention kernels, only this one takes float32 and a mask.
  static const std::vector<Translation> kTable = {
      {"aten::_scaled_dot_product_flash_attention_for_cpu",
       "aten::_scaled_dot_product_efficient_attention",
       {{"attn_bias", "attn_mask"}},
       {{"compute_log_sumexp", Value::Bool(true)}}},
      {"aten::_scaled_dot_product_flash_attention_for_cpu_backward",
       "aten::_scaled_dot_product_efficient_attention_backward",
       {{"attn_bias", "attn_mask"}, {"grad_out_", "grad_out"}},
       {{"philox_seed", {}}, {"philox_offset", {}}, {"grad_input_mask", Value::List(kGradients)}}}};
  return kTable;
}

const Translation* FindTranslation(std::span<const Translation> table, std::string_view name) {
  const auto found = std::ranges::find(table, name, &Translation::from);
  return found == table.end() ? nullptr : &*found;
}

std::optional<std::size_t> FindHalfFactors(const Node& node) {
  const bool has_bias = IsOneOf(node.schema->name, {"aten::addmm", "aten::baddbmm"});
  if (!has_bias && !IsOneOf(node.schema->name, {"aten::mm", "aten::bmm", "aten::matmul"})) {
    return std::nullopt;
  }
  const std::size_t first = has_bias ? 1 : 0;
  const TensorList inputs = TensorsOf(node.inputs);
  const auto is_half_matrix = [](const RecordedTensor* factor) {
    return IsFloat(factor->dtype()) && factor->layout->item_size == 2 &&
           factor->shape().size() >= 2 && !factor->is_on_host();
  };
  if (inputs.size() < first + 2 || !is_half_matrix(inputs[first]) ||
      !is_half_matrix(inputs[first + 1])) {
    return std::nullopt;
  }
  return first;
}

}  // namespace et
