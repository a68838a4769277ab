#include "et/ops/steering.h"

#include "et/base/text.h"
#include "et/ops/op_info.h"

namespace et {

bool SteersWork(std::string_view op, std::string_view argument, DType dtype) {
  if (IsOneOf(argument, {"found_inf", "noop_flag"})) return true;
  if (dtype == DType::kBool) return FindOp(op).has_data_dependent_shape != nullptr;
  return IsInteger(dtype) &&
         (argument.ends_with("offsets") || argument.ends_with("lengths") ||
          argument.starts_with("cum_seq") || argument.starts_with("cu_seqlens") ||
          IsOneOf(argument, {"offs", "repeats", "batch_sizes", "tensor_indices_or_sections"}));
}

}  // namespace et
