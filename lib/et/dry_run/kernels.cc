#include <ATen/EmptyTensor.h>
#include <c10/core/DeviceGuard.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "et/base/text.h"
#include "et/dry_run/dry_call.h"
#include "et/dry_run/dry_run.h"
#include "et/dry_run/gpu_memory.h"
#include "et/dry_run/memory.h"
#include "et/dry_run/overrides.h"
#include "et/dry_run/random.h"
#include "et/dry_run/results.h"
#include "et/ops/dry_run_ops.h"
#include "et/ops/op_info.h"
#include "et/record/named_arguments.h"
#include "et/record/recorder.h"
#include "et/record/tensor_access.h"

namespace et::dry_run {
namespace {

using c10::DispatchKey;

// The process has one thread until this is cleared. It must not be freed after Python has ended.
const std::function<bool()>* before_kernels = nullptr;

// Clears the pin_memory argument, because pinning needs the CUDA driver. Returns whether it was
// set.
bool Unpin(const c10::FunctionSchema& schema, c10::Stack& stack) {
  const auto index = schema.argumentIndexWithName("pin_memory");
  if (!index) return false;
  c10::IValue& argument = stack[stack.size() - schema.arguments().size() + *index];
  return std::exchange(argument, c10::IValue()).toOptional<bool>().value_or(false);
}

void RunDry(const c10::OperatorHandle& op, c10::Stack& stack, const CpuKernel& cpu_kernel) {
  if (before_kernels != nullptr && (*before_kernels)()) before_kernels = nullptr;
  const InKernel in_kernel;
  Unpin(op.schema(), stack);
  for (c10::IValue& value :
       CallDry(op, torch::jit::pop(stack, op.schema().arguments().size()), cpu_kernel)) {
    stack.push_back(std::move(value));
  }
}

void InterceptLibraries();

void RunOnGpu(const c10::OperatorHandle& op, c10::DispatchKeySet /*keys*/, c10::Stack* stack) {
  InterceptLibraries();
  RunDry(op, *stack, nullptr);
}

// Implements `empty` and `empty_strided` for CUDA. All other operators allocate through these two.
void AllocateOnGpu(const c10::OperatorHandle& op, c10::DispatchKeySet /*keys*/, c10::Stack* stack) {
  InterceptLibraries();
  const c10::FunctionSchema& schema = op.schema();
  const c10::Stack arguments = torch::jit::pop(*stack, schema.arguments().size());
  const NamedArguments named(schema, arguments);
  const c10::DeviceGuard on_device(
      named.Get("device").toOptional<c10::Device>().value_or(c10::kCUDA));
  const c10::ScalarType type =
      c10::dtype_or_default(named.Get("dtype").toOptional<c10::ScalarType>());
  const c10::DispatchKeySet keys(DispatchKey::CUDA);
  c10::Allocator* const allocator = GpuAllocator();
  const std::vector<std::int64_t> size = named.Get("size").toIntVector();
  stack->emplace_back(at::Tensor(
      named.Get("stride").isNone()
          ? at::detail::empty_generic(size, allocator, keys, type,
                                      named.Get("memory_format").toOptional<c10::MemoryFormat>())
          : at::detail::empty_strided_generic(size, named.Get("stride").toIntVector(), allocator,
                                              keys, type)));
}

bool TouchesNoElement(const c10::OperatorHandle& op) {
  const c10::FunctionSchema& schema = op.schema();
  const OpInfo& info = FindOp(schema.name());
  const auto is_view = [](const c10::Argument& each) {
    return each.alias_info() != nullptr && !IsWritten(each);
  };
  const auto has_tensor = [](const c10::Argument& each) {
    return each.type()->str().find("Tensor") != std::string::npos;
  };
  const bool only_asks = std::ranges::none_of(schema.returns(), has_tensor) &&
                         !schema.is_mutable() && !op.hasTag(at::Tag::data_dependent_output) &&
                         !schema.returns().empty();
  return info.only_allocates || info.only_changes_metadata || info.hides_alias || only_asks ||
         op.hasTag(at::Tag::inplace_view) || std::ranges::any_of(schema.returns(), is_view);
}

// resize_ copies a tensor's elements to its new block.
void NoteUseOfResult(const c10::Stack& stack) {
  if (stack.empty() || !stack.back().isTensor() || !stack.back().toTensor().has_storage()) return;
  NoteUseOf(*stack.back().toTensor().storage().unsafeGetStorageImpl());
}

void RefuseSparse(const c10::OperatorHandle& op, c10::DispatchKeySet /*keys*/,
                  c10::Stack* /*stack*/) {
  TORCH_CHECK_NOT_IMPLEMENTED(false, op.schema().name(), kNoSparseTensors);
}

// Replaces the operator's CPU and CUDA kernels. A composite operator is left alone, because the
// operators that it calls are intercepted.
void Intercept(const c10::OperatorHandle& op) {
  const c10::OperatorName& name = op.operator_name();
  // PyTorch's own kernels would be launched on a real GPU, with addresses of the host.
  for (const auto& [on_cpu, on_gpu] : {std::pair(DispatchKey::SparseCPU, DispatchKey::SparseCUDA),
                                       {DispatchKey::SparseCsrCPU, DispatchKey::SparseCsrCUDA}}) {
    if (op.hasKernelForDispatchKey(on_cpu)) Override(name, on_gpu, RefuseSparse);
  }
  const bool has_cpu_kernel = op.hasKernelForDispatchKey(DispatchKey::CPU);
  const bool is_composite =
      !has_cpu_kernel && op.hasKernelForDispatchKey(DispatchKey::CompositeImplicitAutograd);
  if (is_composite && !op.hasKernelForDispatchKey(DispatchKey::CUDA) &&
      !IsFusedOnlyOnGpus(name.name)) {
    return;
  }
  if (RunsAsInnerCalls(name.name)) return;
  const OpInfo& info = FindOp(name.name);
  if (info.is_hint == Always) {
    return Override(name, DispatchKey::CUDA, [](const c10::OperatorHandle& own, auto, auto* stack) {
      torch::jit::drop(*stack, own.schema().arguments().size());
    });
  }
  const bool computes = !TouchesNoElement(op);
  if (computes) Override(name, DispatchKey::CUDA, RunOnGpu);
  const bool has_kernel_to_wrap =
      computes ? op.hasComputedKernelForDispatchKey(DispatchKey::CPU) && !is_composite
               : has_cpu_kernel;
  if (!has_kernel_to_wrap) return;
  const Kernel kernel = [computes, on_cpu = op.getComputedKernelForDispatchKey(DispatchKey::CPU)](
                            const c10::OperatorHandle& own, c10::DispatchKeySet keys,
                            c10::Stack* stack) {
    if (!computes || InKernel::IsActive()) {
      const bool pins = !computes && Unpin(own.schema(), *stack);
      on_cpu.callBoxed(own, keys, stack);
      if (pins) MarkPinned(stack->back().toTensor());
      if (own.schema().is_mutable()) NoteUseOfResult(*stack);
      return;
    }
    RunDry(own, *stack, [&](c10::Stack& arguments) { on_cpu.callBoxed(own, keys, &arguments); });
  };
  const bool allocates = info.only_allocates && !info.only_changes_metadata;
  if (computes || allocates) Override(name, DispatchKey::CPU, kernel);
  if (!computes) Override(name, DispatchKey::CUDA, allocates ? AllocateOnGpu : kernel);
}

// The operators that libraries have defined. Their kernels follow in the same import, so they are
// looked at only when the job next uses a GPU.
class NewOperators : public c10::OpRegistrationListener {
 public:
  static std::vector<c10::OperatorName> Take() {
    if (!are_any_.exchange(false)) return {};
    const std::scoped_lock lock(lock_);
    return std::exchange(names_, {});
  }

  void onOperatorRegistered(const c10::OperatorHandle& op) override {
    if (op.operator_name().getNamespace() == "aten") return;
    const std::scoped_lock lock(lock_);
    names_.push_back(op.operator_name());
    are_any_ = true;
  }
  void onOperatorDeregistered(const c10::OperatorHandle& /*op*/) override {}

 private:
  static inline std::atomic<bool> are_any_ = false;
  static inline std::mutex lock_;
  static inline std::vector<c10::OperatorName> names_;
};

// Whether the operator has a CUDA kernel in C++. The dispatcher tells only in its description.
bool HasCompiledCudaKernel(const c10::OperatorHandle& op) {
  if (!op.hasKernelForDispatchKey(DispatchKey::CUDA)) return false;
  const std::string state = op.dumpState();
  const std::size_t begin = state.find("\nCUDA:");
  const std::string_view line = FirstLine(std::string_view(state).substr(begin + 1));
  return Contains(line, ".cpp:") || Contains(line, ".cu:") || Contains(line, ".cc:");
}

// A library's operator runs unchanged, because the trace needs the calls that it makes, unless it
// would launch a kernel of its own.
void InterceptLibraries() {
  for (const c10::OperatorName& name : NewOperators::Take()) {
    const std::optional<c10::OperatorHandle> op = c10::Dispatcher::singleton().findSchema(name);
    if (op && !RunsAsInnerCalls(name.name) &&
        (LaunchesFromPython(name.name) || HasCompiledCudaKernel(*op))) {
      Override(name, DispatchKey::CUDA, RunOnGpu);
    }
  }
}

}  // namespace

void SkipLargeKernels(JobHost& host) {
  UseThisFakeMode(host);
  ValueDigests::ReadWith(HashValuesOrDraw);
  c10::SetAllocator(c10::kCPU, UnbackedAllocator(), kHighestAllocatorPriority);
  c10::Dispatcher& dispatcher = c10::Dispatcher::singleton();
  for (const c10::OperatorName& name : dispatcher.getAllOpNames()) {
    const std::optional<c10::OperatorHandle> op = dispatcher.findSchema(name);
    if (op && name.getNamespace() == "aten") Intercept(*op);
  }
  AddFallback(DispatchKey::CUDA, RunOnGpu);
  static const auto* const kListener = new c10::RegistrationHandleRAII(
      dispatcher.addRegistrationListener(std::make_unique<NewOperators>()));
  std::ignore = kListener;
}

void BeforeKernels(std::function<bool()> action) {
  before_kernels = new std::function(std::move(action));
}

bool IsUnknownAt(std::uintptr_t tensor) { return IsUnknown(TensorAt(tensor)); }

void NoteReadOf(std::uintptr_t tensor) {
  if (IsUnknownAt(tensor)) recorder::NoteUnknownRead();
}

void ForgetValuesOf(const std::vector<std::uintptr_t>& tensors) {
  for (const std::uintptr_t address : tensors) MarkUnknown(TensorAt(address));
}

void ResizeStorage(std::uintptr_t storage, std::size_t bytes) {
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  auto* const resized = reinterpret_cast<c10::StorageImpl*>(storage);
  const c10::DeviceGuard on_device(resized->device());
  TORCH_CHECK(resized->resizable(), "Trying to resize storage that is not resizable");
  c10::DataPtr data = resized->allocator()->allocate(bytes);
  const std::size_t kept = std::min({bytes, resized->nbytes(), std::size_t{8} * kMaxRealIntegers});
  const c10::DataPtr before = resized->set_data_ptr(std::move(data));
  resized->set_nbytes(bytes);
  if (kept == 0 || before.get() == nullptr) return;
  NoteUseOf(*resized);
  std::memcpy(resized->mutable_data(), before.get(), kept);
}

}  // namespace et::dry_run
