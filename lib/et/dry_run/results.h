#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <vector>

#include "et/record/job_host.h"

// Predicts the outcome of a kernel without running it: the shapes of its results, or its error.
namespace et::dry_run {

// The shapes, strides, dtypes and devices that a call would produce.
struct Results {
  // In both stacks, each tensor is a meta tensor.
  c10::Stack returns;
  c10::Stack arguments;              // After the call, which may resize one.
  std::vector<c10::Device> devices;  // The real device of each tensor in `returns`.
  bool is_large = false;             // Whether any argument or result is large.
  bool are_known = false;  // False if shapes depend on values, or the operator rejects the call.
};

// Call this once, inside a FakeTensorMode. FindResults uses that mode because it knows the shapes
// and strides that each device produces, which the meta device does not.
void UseThisFakeMode(JobHost& host);

// Results are cached by operator and argument metadata, and last as long as the process.
const Results& FindResults(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments);

// Throws the common errors that only the real kernel would find: mixed dtypes, and a known token id
// or class label that is out of range.
void CheckAsTheKernelWould(const c10::FunctionSchema& schema, c10::ArrayRef<c10::IValue> arguments);

}  // namespace et::dry_run
