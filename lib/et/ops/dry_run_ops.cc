#include "et/ops/dry_run_ops.h"

#include "et/base/text.h"
#include "et/ops/op_info.h"

namespace et {

UnknownResult UnknownResultOf(std::string_view op) {
  if (op == "aten::all") return UnknownResult::kTrue;
  if (op == "aten::any" || op == "aten::_is_any_true") return UnknownResult::kFalse;
  if (IsOneOf(op, {"aten::gt", "aten::ge", "aten::lt", "aten::le"})) {
    return UnknownResult::kHalfTrue;
  }
  if (op == "aten::_is_all_true") return UnknownResult::kPasses;
  return IsOneOf(op, {"aten::topk", "aten::sort", "aten::argmax", "aten::argmin", "aten::max",
                      "aten::min", "aten::multinomial"})
             ? UnknownResult::kSpreadIndices
             : UnknownResult::kZero;
}

bool RunsAsInnerCalls(std::string_view op) {
  return op == kChoosesAttention ||
         MatchesAny("aten::_safe_softmax aten::_pack_padded_sequence c10d::* _c10d_functional*",
                    op);
}

bool OnlyCopies(std::string_view op) {
  const Elements elements = FindOp(op).elements;
  return elements == Elements::kCopied || elements == Elements::kCopiedToSelf ||
         op == "aten::_foreach_copy_";
}

bool JoinsTensors(std::string_view op) { return op == "aten::cat"; }

bool Multiplies(std::string_view op) { return op == "aten::mul"; }

KernelChecks KernelChecksOf(std::string_view op) {
  if (op == "aten::embedding") return {.indices = "indices", .indexed = "weight"};
  if (op == "aten::nll_loss_forward") {
    return {.indices = "target", .indexed = "self", .dimension = -1};
  }
  if (op == "aten::nll_loss2d_forward") {
    return {.indices = "target", .indexed = "self", .dimension = 1};
  }
  return {.needs_one_dtype = IsOneOf(
              op, {"aten::mm", "aten::addmm", "aten::bmm", "aten::baddbmm", "aten::convolution"})};
}

bool IsFusedOnlyOnGpus(std::string_view op) { return op == "aten::_fused_rms_norm"; }

bool TakesIntegersOnlyOnGpus(std::string_view op) { return op == "aten::histc"; }

bool LaunchesFromPython(std::string_view op) {
  return MatchesAny("bitsandbytes::* flash_attn::* flash_attn_3::*", op);
}

}  // namespace et
