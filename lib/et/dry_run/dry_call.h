#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <functional>

namespace et::dry_run {

inline constexpr const char* kNoSparseTensors =
    " needs a sparse tensor on a GPU, which a dry run does not support; record the real job";

using CpuKernel = std::function<void(c10::Stack&)>;

// Runs one call of an operator that reads or writes tensor elements, or skips it if it is large.
// `cpu_kernel` runs the operator's real CPU kernel. It is null for a call on a GPU.
c10::Stack CallDry(const c10::OperatorHandle& op, c10::Stack arguments,
                   const CpuKernel& cpu_kernel);

}  // namespace et::dry_run
