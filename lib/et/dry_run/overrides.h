#pragma once

#include <ATen/core/dispatch/Dispatcher.h>
#include <ATen/record_function.h>
#include <c10/core/impl/LocalDispatchKeySet.h>

#include <functional>

namespace et::dry_run {

using Kernel = std::function<void(const c10::OperatorHandle&, c10::DispatchKeySet, c10::Stack*)>;

// Replaces the operator's kernel for `key`, for the rest of the process.
void Override(const c10::OperatorName& op, c10::DispatchKey key, Kernel kernel);
// Registers `kernel` for all operators that have no kernel for `key`.
void AddFallback(c10::DispatchKey key, Kernel kernel);

// Marks the calling thread as inside a kernel, so that nested CPU calls run their real kernels.
class InKernel {
 public:
  InKernel() { ++depth_; }
  InKernel(const InKernel&) = delete;
  InKernel& operator=(const InKernel&) = delete;
  ~InKernel() { --depth_; }

  static bool IsActive() { return depth_ > 0; }

 private:
  static inline thread_local int depth_ = 0;
};

// A scope guard for the dry run's own operator calls. It hides those calls from the trace,
// autograd, autocast and the job's dispatch modes.
struct HiddenFromJob {
  InKernel in_kernel;
  at::DisableRecordFunctionGuard unrecorded;
  c10::impl::ForceDispatchKeyGuard plain{
      c10::DispatchKeySet(c10::DispatchKey::BackendSelect),
      c10::autograd_dispatch_keyset_with_ADInplaceOrView | c10::default_excluded_set};
};

}  // namespace et::dry_run
