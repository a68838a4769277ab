#ifndef ET_PROGRAM_KERNEL_SWITCHES_H_
#define ET_PROGRAM_KERNEL_SWITCHES_H_

#include <optional>

#include "et/trace/trace.h"

namespace et {

// PyTorch's global settings that choose between kernels. Empty where the trace does not show one.
struct KernelSwitches {
  std::optional<bool> cudnn_enabled;
  std::optional<bool> cudnn_benchmark;
  std::optional<bool> cudnn_deterministic;
  std::optional<bool> cudnn_allows_tf32;
};

KernelSwitches FindKernelSwitches(const Trace& trace);

}  // namespace et

#endif  // ET_PROGRAM_KERNEL_SWITCHES_H_
