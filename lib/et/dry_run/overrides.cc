#include "et/dry_run/overrides.h"

#include <memory>
#include <utility>
#include <vector>

namespace et::dry_run {
namespace {

class KernelHolder : public c10::OperatorKernel {
 public:
  explicit KernelHolder(Kernel kernel) : kernel_(std::move(kernel)) {}

  void operator()(const c10::OperatorHandle& op, c10::DispatchKeySet keys, c10::Stack* stack) {
    kernel_(op, keys, stack);
  }

 private:
  Kernel kernel_;
};

c10::KernelFunction Boxed(Kernel kernel) {
  return c10::KernelFunction::makeFromBoxedKernel(
      c10::BoxedKernel::makeFromFunctor(std::make_unique<KernelHolder>(std::move(kernel))));
}

void KeepRegistered(c10::RegistrationHandleRAII registration) {
  static auto* const registrations = new std::vector<c10::RegistrationHandleRAII>;
  registrations->push_back(std::move(registration));
}

struct NoWarnings : c10::WarningHandler {
  void process(const c10::Warning& /*warning*/) override {}
};

}  // namespace

void Override(const c10::OperatorName& op, c10::DispatchKey key, Kernel kernel) {
  NoWarnings handler;
  const c10::WarningUtils::WarningHandlerGuard silenced(&handler);  // PyTorch warns of overrides.
  KeepRegistered(c10::Dispatcher::singleton().registerImpl(op, key, Boxed(std::move(kernel)),
                                                           std::nullopt, nullptr, "et_replay"));
}

void AddFallback(c10::DispatchKey key, Kernel kernel) {
  KeepRegistered(
      c10::Dispatcher::singleton().registerFallback(key, Boxed(std::move(kernel)), "et_replay"));
}

}  // namespace et::dry_run
