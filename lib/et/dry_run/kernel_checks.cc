#include "et/dry_run/kernel_checks.h"

#include <optional>
#include <span>

#include "et/dry_run/memory.h"
#include "et/ops/dry_run_ops.h"

namespace et::dry_run {

void CheckAsTheKernelWould(const c10::FunctionSchema& schema,
                           c10::ArrayRef<c10::IValue> arguments) {
  const KernelChecks checks = KernelChecksOf(schema.name());
  const auto named = [&](std::string_view name) {
    const std::optional<int> index = schema.argumentIndexWithName(name);
    return index ? arguments[*index] : c10::IValue();
  };
  if (checks.needs_one_dtype && named("out_dtype").isNone()) {
    const c10::ScalarType first = arguments.front().toTensor().scalar_type();
    for (const c10::IValue& argument : arguments) {
      if (!argument.isTensor() || !argument.toTensor().defined()) continue;
      TORCH_CHECK(argument.toTensor().scalar_type() == first, schema.name(),
                  " needs one dtype, but got ", first, " and ", argument.toTensor().scalar_type());
    }
  }
  if (checks.indices.empty()) return;
  const at::Tensor indices = named(checks.indices).toTensor();
  if (IsUnknown(indices) || IsLarge(indices)) return;
  const std::int64_t count = named(checks.indexed).toTensor().size(checks.dimension);
  const std::optional<std::int64_t> ignored = named("ignore_index").toOptional<std::int64_t>();
  const at::Tensor values = OnHost(indices).to(at::kLong).contiguous();
  for (const std::int64_t index :
       std::span(values.const_data_ptr<std::int64_t>(), values.numel())) {
    TORCH_CHECK_INDEX((index >= 0 && index < count) || index == ignored, schema.name(), ": index ",
                      index, " is out of range for a size of ", count);
  }
}

}  // namespace et::dry_run
