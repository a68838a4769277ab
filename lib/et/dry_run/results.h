#pragma once

#include <ATen/core/dispatch/Dispatcher.h>

#include <vector>

#include "et/record/job_host.h"

namespace et::dry_run {

// What an operator would do with its arguments, less the values.
struct Results {
  // Both have a tensor of the Meta device in the place of each tensor.
  c10::Stack returns;
  c10::Stack arguments;              // As the operator leaves them, since it may resize one.
  std::vector<c10::Device> devices;  // Of the tensors in `returns`.
  bool is_large = false;             // Any of the tensors.
  bool are_known = false;  // Not if they depend on values, or the operator refuses the call.
};

// Call this once, within a FakeTensorMode. That mode knows each device's own shapes and strides,
// which the Meta device does not.
void UseThisFakeMode(JobHost& host);

// They are worked out once for each signature, and last as long as the process.
const Results& FindResults(const c10::OperatorHandle& op, c10::ArrayRef<c10::IValue> arguments);

}  // namespace et::dry_run
