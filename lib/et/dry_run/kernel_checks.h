#pragma once

#include <ATen/core/function_schema.h>
#include <ATen/core/ivalue.h>

namespace et::dry_run {

// Throws for the common faults that only a kernel finds: mixed dtypes, and a known token or label
// that is out of range.
void CheckAsTheKernelWould(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments);

}  // namespace et::dry_run
