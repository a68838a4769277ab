#pragma once

#include <cstdint>
#include <string_view>

namespace et {

// What a dry run gives for an operator's result where it does not know the input.
enum class UnknownResult : std::uint8_t {
  kZero,
  kTrue,           // So that a check of every element passes.
  kSpreadIndices,  // Each index in turn, so that no expert gets all tokens.
};

UnknownResult UnknownResultOf(std::string_view op);

// It only calls other operators, and its cost or its shapes are known only from those.
bool RunsAsInnerCalls(std::string_view op);

// What a kernel checks, and the rules for its shapes do not.
struct KernelChecks {
  bool needs_one_dtype = false;  // For all its floats.
  std::string_view indices;      // An argument that holds positions
  std::string_view indexed;      // along a dimension of this one.
  int dimension = 0;
};
KernelChecks KernelChecksOf(std::string_view op);

// It is one kernel on a GPU, though a build for the CPU has it only as other operators.
bool IsFusedOnlyOnGpus(std::string_view op);

}  // namespace et
