#include "et/ops/number_roles.h"

#include <unordered_map>

namespace et {

NumberRole NumberRoleOf(std::string_view op) {
  using enum NumberRole;
  // Never destroyed, since a job's threads run operators while the process exits.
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
  return found == kRoles->end() ? kNone : found->second;
}

}  // namespace et
