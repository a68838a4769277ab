#pragma once

#include <cstdint>
#include <string_view>

namespace et {

// What an operator returns in a dry run when the values of its input are unknown.
enum class UnknownResult : std::uint8_t {
  kZero,
  kTrue,      // All true, so that a check such as `isfinite(x).all()` passes.
  kPasses,    // True for a tensor of any size. PyTorch's own validations use the operator.
  kFalse,     // All false for a mask of kHalfTrue, so that `(x > limit).any()` raises no alarm.
  kHalfTrue,  // For large floats, so that the work on the rows that a mask selects is seen.
  kSpreadIndices,  // Cycles through the valid indices, so no MoE expert gets all tokens.
};

UnknownResult UnknownResultOf(std::string_view op);

// Whether a dry run keeps the operator's real kernel. True for kernels that only call other
// operators, where only those inner calls reveal the cost or the output shapes, and for those that
// a dry run replaces on their own.
bool RunsAsInnerCalls(std::string_view op);

// Whether the results are only copies of the elements that the operator reads, one for each tensor.
bool OnlyCopies(std::string_view op);
bool JoinsTensors(std::string_view op);
bool Multiplies(std::string_view op);

// Argument checks that the real kernel makes and its meta function does not.
struct KernelChecks {
  bool needs_one_dtype = false;  // All tensor arguments must have the same dtype.
  std::string_view indices;      // The argument that holds indices.
  std::string_view indexed;      // The argument that they index, along `dimension`.
  int dimension = 0;
};
KernelChecks KernelChecksOf(std::string_view op);

// Whether the operator is one kernel on a GPU, but a composite in a CPU build of PyTorch.
bool IsFusedOnlyOnGpus(std::string_view op);

// Whether the operator's CPU kernel refuses the integers that its CUDA kernel takes as `self`.
bool TakesIntegersOnlyOnGpus(std::string_view op);

// Whether the operator's kernel is Python code that calls CUDA through ctypes or an extension.
bool LaunchesFromPython(std::string_view op);

// The operators that choose among a GPU's kernels.
inline constexpr std::string_view kChoosesAttention = "aten::_fused_sdp_choice";
inline constexpr std::string_view kChoosesBatchNorm = "aten::_batch_norm_impl_index";

}  // namespace et
