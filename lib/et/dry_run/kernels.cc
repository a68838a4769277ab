#include <ATen/EmptyTensor.h>
#include <ATen/ops/empty_strided.h>
#include <c10/core/DeviceGuard.h>

#include <algorithm>
#include <atomic>
#include <cstring>
#include <mutex>
#include <optional>
#include <utility>
#include <vector>

#include "et/base/text.h"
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
using Tensors = std::vector<at::Tensor>;

// The process has one thread until this is cleared. It must not be freed after Python has ended.
const std::function<bool()>* before_kernels = nullptr;

at::Tensor EmptyLike(const at::Tensor& tensor, c10::Device device) {
  return at::empty_strided(tensor.sizes(), tensor.strides(), tensor.options().device(device));
}

// Clears the pin_memory argument, because pinning needs the CUDA driver. Returns whether it was
// set.
bool Unpin(const c10::FunctionSchema& schema, c10::Stack& stack) {
  const auto index = schema.argumentIndexWithName("pin_memory");
  if (!index) return false;
  c10::IValue& argument = stack[stack.size() - schema.arguments().size() + *index];
  return std::exchange(argument, c10::IValue()).toOptional<bool>().value_or(false);
}

// Runs one call of an operator that reads or writes tensor elements, or skips it if it is large.
class DryCall {
 public:
  DryCall(const c10::OperatorHandle& op, c10::Stack arguments)
      : op_(op),
        schema_(op.schema()),
        info_(FindOp(schema_.name())),
        arguments_(std::move(arguments)) {
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      const c10::Argument& argument = schema_.arguments()[i];
      const bool is_read =
          !info_.reads_only_shapes && !argument.is_out() && (i > 0 || !info_.overwrites_self);
      for (const at::Tensor& tensor : DefinedTensorsIn(arguments_[i])) {
        is_unknown_ = is_unknown_ || (is_read && IsUnknown(tensor));
        if (is_read && !first_read_) first_read_ = i;
        if (IsWritten(argument)) (is_read ? updated_ : overwritten_).push_back(tensor);
        if (tensor.is_cuda() && !gpu_) gpu_ = tensor.device();
      }
      if (arguments_[i].isDevice() && arguments_[i].toDevice().is_cuda()) {
        gpu_ = arguments_[i].toDevice();
      }
    }
  }

  // `cpu_kernel` runs the operator's real CPU kernel. It is null for a call on a GPU.
  c10::Stack Run(const std::function<void(c10::Stack&)>& cpu_kernel) && {
    const bool is_random = op_.hasTag(at::Tag::nondeterministic_seeded);
    const bool is_on_gpu = cpu_kernel == nullptr;
    const std::optional<std::uint64_t> draw = DrawOfResults(is_random, is_on_gpu);
    if (is_random && is_on_gpu) seed_ = TakeSeed(GeneratorOfCall(is_on_gpu));
    const bool reads_on_host = op_.hasTag(at::Tag::data_dependent_output);
    // A graph's kernels run at each launch, on values that a dry run does not follow.
    if (is_on_gpu && IsCapturing()) {
      TORCH_CHECK(!reads_on_host, "CUDA error: operation not permitted when stream is capturing");
      is_unknown_ = true;
    }
    const Results* const results = reads_on_host ? nullptr : &FindResults(op_, arguments_);
    const bool has_shapes = results != nullptr && results->are_known;
    if (is_unknown_ && !has_shapes &&
        (reads_on_host || op_.hasTag(at::Tag::dynamic_output_shape))) {
      recorder::NoteUnknownRead();
    }
    if (has_shapes && (results->is_large || is_on_gpu)) {
      const HiddenFromJob hidden;
      CheckAsTheKernelWould(schema_, arguments_);
      Allocate(*results);
      if (results->is_large || WorksOnBitsOfFloats() || !TryOnHost()) is_unknown_ = true;
    } else if (cpu_kernel != nullptr) {
      try {
        cpu_kernel(returns_ = arguments_);
      } catch (const c10::Error&) {
        if (!is_unknown_ || !has_shapes) throw;
        // The kernel rejected placeholder values, not the job's data, so just allocate the results.
        const HiddenFromJob hidden;
        returns_.clear();
        Allocate(*results);
      }
    } else {
      RunWithoutShapes();
    }
    MarkResults();
    MarkDraw(draw);
    return std::move(returns_);
  }

 private:
  // Returns the index of the argument that the given result aliases, if any.
  std::optional<std::size_t> SourceOf(std::size_t result) const {
    const c10::AliasInfo* const alias = schema_.returns()[result].alias_info();
    for (std::size_t i = 0; alias != nullptr && i < arguments_.size(); ++i) {
      const c10::AliasInfo* const other = schema_.arguments()[i].alias_info();
      if (other != nullptr && other->beforeSets() == alias->beforeSets()) return i;
    }
    return std::nullopt;
  }

  void Allocate(const Results& results) {
    auto written = results.written.begin();
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      if (!IsWritten(schema_.arguments()[i])) continue;
      for (const at::Tensor& tensor : DefinedTensorsIn(arguments_[i])) {
        const at::Tensor& meta = *written++;
        if (tensor.sizes() != meta.sizes()) {
          tensor.resize_(meta.sizes()).as_strided_(meta.sizes(), meta.strides());
        }
      }
    }
    auto is_on_gpu = results.are_on_gpu.begin();
    for (std::size_t i = 0; i < results.returns.size(); ++i) {
      const std::optional<std::size_t> source = SourceOf(i);
      const c10::IValue made = MapTensors(results.returns[i], [&](const at::Tensor& meta) {
        const c10::Device own = *is_on_gpu++ ? gpu_.value_or(c10::kCUDA) : c10::kCPU;
        return source ? meta : EmptyLike(meta, own);
      });
      returns_.push_back(source ? arguments_[*source] : made);
    }
  }

  // Compiled code views large float tensors as integers, to pack or round them. Such integers were
  // never written, so computing on them would only take time.
  bool WorksOnBitsOfFloats() const {
    if (!is_unknown_ || returns_.size() != 1 || !returns_.front().isTensor()) return false;
    const at::Tensor& result = returns_.front().toTensor();
    const auto is_blank = [](const at::Tensor& tensor) {
      return tensor.dim() == 0 || !WasUsed(*tensor.storage().unsafeGetStorageImpl());
    };
    return result.numel() > kMaxRealFloats && result.scalar_type() != c10::kBool &&
           std::ranges::all_of(DefinedTensorsIn(arguments_), is_blank);
  }

  c10::Stack ComputeOnHost() const {
    c10::Stack stack;
    for (const c10::IValue& value : arguments_) {
      stack.push_back(value.isDevice()      ? c10::IValue(c10::Device(c10::kCPU))
                      : value.isGenerator() ? c10::IValue()
                                            : MapTensors(value, OnHost));
    }
    std::optional<DrawsFromSeed> draws;
    if (seed_) draws.emplace(*seed_);
    const bool widens = TakesIntegersOnlyOnGpus(schema_.name());
    if (widens) stack.front() = stack.front().toTensor().to(c10::kDouble);
    op_.callBoxed(stack);
    return stack;
  }

  // Computes the allocated results on the CPU. Returns false on an error, such as a missing kernel.
  bool TryOnHost() const {
    try {
      const Tensors computed = DefinedTensorsIn(ComputeOnHost());
      const Tensors own = DefinedTensorsIn(returns_);
      for (std::size_t i = 0; i < std::min(own.size(), computed.size()); ++i) {
        if (own[i].numel() > 0 && !computed[i].is_same(own[i])) OnHost(own[i]).copy_(computed[i]);
      }
      return true;
    } catch (const c10::Error&) {
      return false;
    }
  }

  // Runs a GPU call whose output shapes could not be predicted: computes on the CPU, then copies.
  void RunWithoutShapes() {
    const auto is_on_host = [](const at::Tensor& tensor) {
      return tensor.is_cpu() && tensor.dim() > 0 && !IsIntegerOrBool(tensor.scalar_type());
    };
    // Reject mixed devices as the GPU kernel would. The CPU kernel sees only CPU tensors.
    TORCH_CHECK(op_.hasTag(at::Tag::dynamic_output_shape) || !gpu_ ||
                    std::ranges::none_of(DefinedTensorsIn(arguments_), is_on_host),
                schema_.name(), " refuses its arguments, which are on both cuda and cpu");
    const HiddenFromJob hidden;
    const c10::Stack computed = ComputeOnHost();
    for (std::size_t i = 0; i < computed.size(); ++i) {
      const std::optional<std::size_t> source = SourceOf(i);
      returns_.push_back(source ? arguments_[*source]
                                : MapTensors(computed[i], [&](const at::Tensor& result) {
                                    at::Tensor moved = EmptyLike(result, gpu_.value_or(c10::kCUDA));
                                    if (!IsLarge(moved)) OnHost(moved).copy_(result);
                                    return moved;
                                  }));
    }
  }

  // A result has the draw of the first tensor that it is computed from, unless that is in a list.
  std::optional<std::uint64_t> DrawOfResults(bool is_random, bool is_on_gpu) const {
    if (first_read_) {
      const c10::IValue& source = arguments_[*first_read_];
      return source.isTensor() ? DrawOf(source.toTensor()) : std::nullopt;
    }
    if (!is_random) return std::nullopt;
    return ValueDigests::OfGenerator(GeneratorOfCall(is_on_gpu));
  }

  at::Generator GeneratorOfCall(bool is_on_gpu) const {
    const auto given = std::ranges::find_if(arguments_, &c10::IValue::isGenerator);
    if (given != arguments_.end()) return given->toGenerator();
    return at::globalContext().defaultGenerator(is_on_gpu ? gpu_.value_or(c10::kCUDA) : c10::kCPU);
  }

  void MarkDraw(std::optional<std::uint64_t> draw) const {
    for (const at::Tensor& tensor : overwritten_) {
      // Clearing a row, as of an embedding's padding, leaves the others as they were drawn.
      const bool fills_part = info_.fills_with_constant && tensor.has_storage() &&
                              tensor.nbytes() < tensor.storage().nbytes();
      if (!fills_part) SetDraw(tensor, draw);
    }
    for (std::size_t i = 0; draw && i < returns_.size(); ++i) {
      if (returns_[i].isTensor() && !SourceOf(i)) SetDraw(returns_[i].toTensor(), draw);
    }
  }

  void MarkResults() const {
    if (!is_unknown_) {
      std::ranges::for_each(overwritten_, MarkOverwritten);
      return;
    }
    std::ranges::for_each(updated_, MarkUnknown);
    std::ranges::for_each(overwritten_, MarkUnknown);
    const HiddenFromJob hidden;
    for (std::size_t i = 0; i < returns_.size(); ++i) {
      if (SourceOf(i)) continue;
      for (const at::Tensor& result : DefinedTensorsIn(returns_[i])) {
        MarkUnknown(result);
        if (!IsLarge(result) && result.layout() == c10::kStrided) MakePlausible(result);
      }
    }
  }

  // Adjusts a result that was computed from placeholder values. NaN and infinity become 0, so that
  // a division by a placeholder does not look like divergence. Integers follow UnknownResultOf.
  void MakePlausible(const at::Tensor& made) const {
    if (!IsIntegerOrBool(made.scalar_type())) {
      if (made.is_floating_point() && WasUsed(*made.storage().unsafeGetStorageImpl())) {
        made.element_size() > 1 ? OnHost(made).nan_to_num_(0, 0, 0) : OnHost(made).zero_();
      }
      return;
    }
    const UnknownResult kind = UnknownResultOf(schema_.name());
    if (kind == UnknownResult::kZero) return;
    const at::Tensor result = OnHost(made);
    const at::Tensor& input = arguments_.front().toTensor();
    if (kind == UnknownResult::kTrue) {
      if (input.numel() > kMaxRealFloats) result.fill_(true);
    } else if (!IsIntegerOrBool(input.scalar_type()) && input.dim() > 0 && result.is_contiguous()) {
      const std::optional<int> dim = schema_.argumentIndexWithName("dim");
      const std::int64_t choices = !dim                       ? input.size(-1)
                                   : arguments_[*dim].isInt() ? input.size(arguments_[*dim].toInt())
                                                              : input.numel();
      auto* const indices = result.mutable_data_ptr<std::int64_t>();
      for (std::int64_t i = 0; i < result.numel(); ++i) indices[i] = i % choices;
    }
  }

  const c10::OperatorHandle& op_;
  const c10::FunctionSchema& schema_;
  const OpInfo& info_;
  c10::Stack arguments_;
  c10::Stack returns_;
  Tensors updated_;
  Tensors overwritten_;
  std::optional<c10::Device> gpu_;
  std::optional<std::size_t> first_read_;  // The first argument whose elements it reads.
  std::optional<std::uint64_t> seed_;      // For a random kernel on a GPU.
  bool is_unknown_ = false;
};

void RunDry(const c10::OperatorHandle& op, c10::Stack& stack,
            const std::function<void(c10::Stack&)>& cpu_kernel) {
  if (before_kernels != nullptr && (*before_kernels)()) before_kernels = nullptr;
  const InKernel in_kernel;
  Unpin(op.schema(), stack);
  for (c10::IValue& value :
       DryCall(op, torch::jit::pop(stack, op.schema().arguments().size())).Run(cpu_kernel)) {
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

// Replaces the operator's CPU and CUDA kernels. A composite operator is left alone, because the
// operators that it calls are intercepted.
void Intercept(const c10::OperatorHandle& op) {
  const c10::OperatorName& name = op.operator_name();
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

// NOLINTBEGIN(performance-no-int-to-ptr)
bool IsUnknownAt(std::uintptr_t tensor) {
  return HasUnknownStorage(*reinterpret_cast<const c10::TensorImpl*>(tensor));
}

void NoteReadOf(std::uintptr_t tensor) {
  if (IsUnknownAt(tensor)) recorder::NoteUnknownRead();
}

void ForgetValuesOf(const std::vector<std::uintptr_t>& tensors) {
  using Pointer = c10::intrusive_ptr<c10::TensorImpl, c10::UndefinedTensorImpl>;
  for (const std::uintptr_t address : tensors) {
    MarkUnknown(at::Tensor(Pointer::reclaim_copy(reinterpret_cast<c10::TensorImpl*>(address))));
  }
}

void ResizeStorage(std::uintptr_t storage, std::size_t bytes) {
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
// NOLINTEND(performance-no-int-to-ptr)

}  // namespace et::dry_run
