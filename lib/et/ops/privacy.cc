#include "et/ops/privacy.h"

#include <unordered_map>

#include "et/base/text.h"
#include "et/ops/op_info.h"

namespace et {

NumberRole NumberRoleOf(std::string_view op) {
  using enum NumberRole;
  // The map is never destroyed, as a job's threads may still run operators while the process exits.
  static const auto* const kRoles = new std::unordered_map<std::string_view, NumberRole>{
      {"aten::item", kReturnsElement},
      {"aten::_local_scalar_dense", kReturnsElement},
      {"aten::fill_", kFills},
      {"aten::fill", kFills},
      {"aten::full", kFills},
      {"aten::full_like", kFills},
      {"aten::new_full", kFills},
      {"aten::scalar_tensor", kFills},
      {"aten::eq", kTestsEquality},
      {"aten::ne", kTestsEquality},
      {"aten::as_strided", kTakesOffset},
      {"aten::select", kSelects},
      {"aten::slice", kSlices},
      {"aten::narrow", kNarrows},
      {"aten::select_backward", kSelectsBackward},
      {"aten::slice_backward", kSlicesBackward}};
  const auto found = kRoles->find(op);
  return found == kRoles->end() ? kHarmless : found->second;
}

bool IsOptionWord(std::string_view text) {
  constexpr std::string_view kWords =
      "none tanh relu gelu rand randn floor trunc left right ij xy "
      "sum prod product mean avg amax amin min max add multiply band bor bxor "
      "constant reflect replicate circular same valid linear lower higher midpoint nearest "
      "forward backward ortho fro nuc L U reduced complete r "
      "gels gelsy gelsd gelss gesvd gesvdj gesvda";
  return text.empty() || MatchesAny(kWords, text);
}

bool IsPublicText(std::string_view op, std::string_view argument, std::string_view text) {
  const bool is_groups_name = argument == "group_name" &&
                              text.find_first_not_of("0123456789abcdef") == std::string_view::npos;
  return IsOptionWord(text) || is_groups_name || op == "aten::einsum";
}

bool SteersWork(std::string_view op, std::string_view argument, DType dtype) {
  if (IsOneOf(argument, {"found_inf", "noop_flag"})) return true;
  if (dtype == DType::kBool) return FindOp(op).has_data_dependent_shape != nullptr;
  return IsInteger(dtype) &&
         (argument.ends_with("offsets") || argument.ends_with("lengths") ||
          argument.starts_with("cum_seq") || argument.starts_with("cu_seq") ||
          IsOneOf(argument, {"offs", "repeats", "batch_sizes", "tensor_indices_or_sections"}));
}

}  // namespace et
