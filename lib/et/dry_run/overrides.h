#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <functional>

namespace et::dry_run {

using Kernel = std::function<void(const c10::OperatorHandle&, c10::DispatchKeySet, c10::Stack*)>;

// Puts `kernel` in the place of the operator's own, for the rest of the process.
void Override(const c10::OperatorName& op, c10::DispatchKey key, Kernel kernel);
// The same for all operators that have none for `key`.
void AddFallback(c10::DispatchKey key, Kernel kernel);

// While one exists, the calling thread is in a kernel, whose inner calls run as they are.
class InKernel {
 public:
  InKernel() { ++Depth(); }
  InKernel(const InKernel&) = delete;
  InKernel& operator=(const InKernel&) = delete;
  ~InKernel() { --Depth(); }

  static bool Holds() { return Depth() > 0; }

 private:
  static int& Depth();
};

// The same for the dry run's own operators, which neither the job nor its trace may see.
struct Unseen {
  InKernel in_kernel;
  at::DisableRecordFunctionGuard unrecorded;
  c10::impl::ForceDispatchKeyGuard plain{
      c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
      c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::default_excluded_set};
};

}  // namespace et::dry_run
