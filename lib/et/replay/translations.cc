#include "et/replay/translations.h"

#include <algorithm>
#include <array>
#include <vector>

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

}  // namespace et
