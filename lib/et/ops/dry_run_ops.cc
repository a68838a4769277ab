#include "et/ops/dry_run_ops.h"

#include "et/base/text.h"

namespace et {

UnknownResult UnknownResultOf(std::string_view op) {
  if (op == "aten::all") return UnknownResult::kTrue;
  return IsOneOf(op, {"aten::topk", "aten::sort", "aten::argmax", "aten::argmin", "aten::max",
                      "aten::min", "aten::multinomial"})
             ? UnknownResult::kSpreadIndices
             : UnknownResult::kZero;
}

bool IsFusedOnlyOnGpus(std::string_view op) { return op == "aten::_fused_rms_norm"; }

}  // namespace et
