#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <filesystem>
#include <vector>

#include "et/record/job_host.h"

// Predicts the outcome of a kernel without running it: the shapes of its results, or its error.
namespace et::dry_run {

// The shapes, strides, dtypes and devices that a call would produce.
struct Results {
  c10::Stack returns;               // Each of these tensors is a meta tensor.
  std::vector<at::Tensor> written;  // The written arguments, which the call may have resized.
  std::vector<bool> are_on_gpu;     // For each tensor in `returns`.
  bool is_large = false;            // Whether any argument or result is large.
  bool are_known = false;  // False if shapes depend on values, or the operator rejects the call.
};

inline bool IsWritten(const c10::Argument& argument) {
  return argument.alias_info() != nullptr && argument.alias_info()->isWrite();
}

// Captures the active FakeTensorMode for FindResults; call this once. Unlike the meta device, that
// mode knows the shapes and strides that each device produces.
void UseThisFakeMode(JobHost& host);

void ShareResultsIn(const std::filesystem::path& file);

// Predicts a call's results. They are cached by operator and argument metadata, and never freed.
const Results& FindResults(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments);

// Throws two common errors that FakeTensorMode misses: mixed dtypes, and a token id or class label
// that is out of range. Indices are checked only if their values are known.
void CheckAsTheKernelWould(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments);

}  // namespace et::dry_run
