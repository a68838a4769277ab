#include <array>

#include "et/base/numbers.h"
#include "et/ops/input_needs.h"
#include "et/ops/op_info.h"
#include "et/ops/op_traits.h"

namespace et {
namespace {

using Count = std::optional<std::int64_t>;

// Counts multiply-adds: each result element is a dot product with one row of the left operand.
Count ProductCount(const Node& node, std::string_view left_factor) {
  const RecordedTensor* const left = TensorOfRank(node.Argument(left_factor), 1);
  if (left == nullptr || FirstResult(node) == nullptr) return std::nullopt;
  return SaturatingMultiply(FirstResult(node)->numel(), left->shape().back());
}

Count SelfTimesOther(const Node& node) { return ProductCount(node, "self"); }
Count MatrixPlusBias(const Node& node) { return ProductCount(node, "mat1"); }
Count PackedProductCount(const Node& node) { return ProductCount(node, "X"); }
Count BatchPlusBias(const Node& node) { return ProductCount(node, "batch1"); }

// Counts multiply-adds when the result's shape does not show all the work, as in addbmm. Each
// element of the left operand is multiplied by one row of the right operand.
Count SummedProductCount(const Node& node, std::string_view left_factor,
                         std::string_view right_factor) {
  const RecordedTensor* const left = TensorOfRank(node.Argument(left_factor), 1);
  const RecordedTensor* const right = TensorOfRank(node.Argument(right_factor), 1);
  if (left == nullptr || right == nullptr) return std::nullopt;
  return SaturatingMultiply(left->numel(), right->shape().back());
}

// If the operands differ in `dim()`, matmul picks mm or bmm by the unrecorded `requires_grad`.
bool FactorsDifferInRank(const Node& node) {
  const TensorList factors = TensorsOf(node.inputs);
  return factors.size() == 2 && factors[0]->shape().size() != factors[1]->shape().size();
}

bool HasNoBias(const Node& node) { return node.Argument("beta").number() == 0.0; }

// Generates `offs` to split the grouped dimension evenly, aligned where possible as CUDA requires.
void NeedsGroupEnds(InputNeeds& op) {
  constexpr std::int64_t kMostGroups = 1 << 16;
  const Shape left = op.ShapeOf("self");
  const Shape right = op.ShapeOf("mat2");
  const std::int64_t groups = SizeAt(op.ShapeOf("offs"), 0);
  if (groups < 1 || groups > kMostGroups) return;
  const std::int64_t size =
      left.size() == 2 ? SizeAt(left, right.size() == 2 ? 1 : 0) : SizeAt(right, -1);
  const std::int64_t unit = size / groups >= 16 ? 16 : 1;
  DataNeed ends;
  for (std::int64_t group = 1; group < groups; ++group) {
    ends.values.push_back(SaturatingMultiply(size / unit, group) / groups * unit);
  }
  ends.values.push_back(size);
  op.Require("offs", ends);
}

constexpr auto kProductOps = std::to_array<OpInfo>({
    {.names = "aten::mm aten::bmm", .multiply_adds = SelfTimesOther, .first_factor = 0},
    {.names = "aten::matmul",
     .chooses_unseen = FactorsDifferInRank,
     .multiply_adds = SelfTimesOther,
     .chooses_kernels = true,
     .first_factor = 0},
    {.names =
         "aten::mv aten::dot aten::vdot aten::_scaled_mm aten::_scaled_mm_v2 aten::_int_mm "
         "aten::_weight_int8pack_mm aten::_weight_int4pack_mm aten::_weight_int4pack_mm_for_cpu",
     .multiply_adds = SelfTimesOther},
    {.names = "aten::linear",
     .multiply_adds = [](const Node& node) { return ProductCount(node, "input"); },
     .chooses_kernels = true},
    {.names = "aten::addmm",
     .ignores_self = HasNoBias,
     .multiply_adds = MatrixPlusBias,
     .first_factor = 1},
    {.names = "aten::addmm_ aten::_addmm_activation",
     .ignores_self = HasNoBias,
     .multiply_adds = MatrixPlusBias},
    {.names = "aten::hspmm aten::sspaddmm", .multiply_adds = MatrixPlusBias},
    {.names = "aten::baddbmm",
     .ignores_self = HasNoBias,
     .multiply_adds = BatchPlusBias,
     .first_factor = 1},
    {.names = "aten::baddbmm_", .ignores_self = HasNoBias, .multiply_adds = BatchPlusBias},
    {.names = "aten::addmv aten::addmv_",
     .ignores_self = HasNoBias,
     .multiply_adds = [](const Node& node) { return ProductCount(node, "mat"); }},
    {.names = "aten::addbmm aten::addbmm_",
     .ignores_self = HasNoBias,
     .multiply_adds =
         [](const Node& node) { return SummedProductCount(node, "batch1", "batch2"); }},
    {.names = "quantized::linear_dynamic quantized::linear_relu_dynamic",
     .multiply_adds = PackedProductCount,
     .packs_with = "quantized::linear_prepack"},
    {.names = "quantized::linear_dynamic_fp16 quantized::linear_relu_dynamic_fp16",
     .multiply_adds = PackedProductCount,
     .packs_with = "quantized::linear_prepack_fp16"},
    {.names = "aten::_grouped_mm aten::_scaled_grouped_mm",
     .needs = NeedsGroupEnds,
     .multiply_adds = [](const Node& node) { return SummedProductCount(node, "self", "mat2"); }},
});

}  // namespace

std::span<const OpInfo> ProductOps() { return kProductOps; }

}  // namespace et
