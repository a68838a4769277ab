#pragma once

#include <optional>

#include "et/trace/notes.h"
#include "et/trace/trace.h"

namespace et {

// PyTorch's global settings that choose between kernels. Empty where the trace does not show one.
struct KernelSwitches {
  std::optional<bool> cudnn_enabled;
  std::optional<bool> cudnn_benchmark;
  std::optional<bool> cudnn_deterministic;
  std::optional<bool> cudnn_allows_tf32;
  // Only the recorder's notes have the settings below.
  std::optional<bool> matmul_allows_tf32;
  std::optional<bool> mkldnn_enabled;
  std::optional<bool> flash_attention;
  std::optional<bool> efficient_attention;
  std::optional<bool> cudnn_attention;
  std::optional<bool> math_attention;
};

}  // namespace et
