#include "et/dry_run/dry_call.h"

#include <ATen/Context.h>
#include <ATen/ops/empty_strided.h>

#include <algorithm>
#include <optional>
#include <ranges>
#include <utility>
#include <vector>

#include "et/dry_run/gpu_memory.h"
#include "et/dry_run/history.h"
#include "et/dry_run/memory.h"
#include "et/dry_run/overrides.h"
#include "et/dry_run/random.h"
#include "et/dry_run/results.h"
#include "et/dry_run/scratch_memory.h"
#include "et/ops/dry_run_ops.h"
#include "et/ops/op_info.h"
#include "et/record/named_arguments.h"
#include "et/record/recorder.h"
#include "et/record/tensor_access.h"

namespace et::dry_run {
namespace {

using Tensors = std::vector<at::Tensor>;

at::Tensor EmptyLike(const at::Tensor& tensor, c10::Device device) {
  return at::empty_strided(tensor.sizes(), tensor.strides(), tensor.options().device(device));
}

// Pairs, so that it differs from the mask of an expert's tokens, which come in turn.
bool IsTrueInGuess(std::int64_t index) { return index % 4 < 2; }

void GuessMask(const at::Tensor& on_host) {
  bool* const mask = on_host.mutable_data_ptr<bool>();
  for (std::int64_t i = 0; i < on_host.numel(); ++i) mask[i] = IsTrueInGuess(i);
}

// `tensor` must have more than kMaxRealFloats elements.
bool IsGuessedMask(const at::Tensor& tensor) {
  if (tensor.scalar_type() != c10::kBool || IsLarge(tensor) || !tensor.is_contiguous()) {
    return false;
  }
  const bool* const mask = OnHost(tensor).const_data_ptr<bool>();
  return std::ranges::all_of(std::views::iota(0, 64),
                             [&](int i) { return mask[i] == IsTrueInGuess(i); });
}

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
        if (is_read && (reads_.empty() || reads_.back() != i)) reads_.push_back(i);
        if (IsWritten(argument)) (is_read ? updated_ : overwritten_).push_back(tensor);
        if (tensor.is_cuda() && !gpu_) gpu_ = tensor.device();
      }
      if (arguments_[i].isDevice() && arguments_[i].toDevice().is_cuda()) {
        gpu_ = arguments_[i].toDevice();
      }
    }
  }

  c10::Stack Run(const CpuKernel& cpu_kernel) && {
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
    const bool is_large = has_shapes && results->is_large && !MovesPickledBytes(*results);
    const HistoryStep history(schema_, arguments_, reads_, !is_unknown_ && !is_large,
                              reads_.empty() ? draw.value_or(0) : 0);
    if (is_large || (has_shapes && is_on_gpu)) {
      const HiddenFromJob hidden;
      CheckAsTheKernelWould(schema_, arguments_);
      Allocate(*results);
      if (gpu_) BookScratchMemory(info_, NamedArguments(schema_, arguments_), *gpu_);
      if (is_large || WorksOnBitsOfFloats() || !TryOnHost()) is_unknown_ = true;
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
    WriteHistories(history);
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

  bool MovesPickledBytes(const Results& results) const {
    if (is_unknown_ || reads_.empty() ||
        (info_.elements == Elements::kComputed && !JoinsTensors(schema_.name()))) {
      return false;
    }
    const auto is_written = [](const at::Tensor& tensor) {
      return MayBePickled(tensor) && WasUsed(*tensor.storage().unsafeGetStorageImpl());
    };
    return std::ranges::all_of(DefinedTensorsIn(arguments_[reads_.front()]), is_written) &&
           std::ranges::all_of(DefinedTensorsIn(results.returns), MayBePickled);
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
                                    TORCH_CHECK_NOT_IMPLEMENTED(result.layout() == c10::kStrided,
                                                                schema_.name(), kNoSparseTensors);
                                    at::Tensor moved = EmptyLike(result, gpu_.value_or(c10::kCUDA));
                                    if (!IsLarge(moved)) OnHost(moved).copy_(result);
                                    return moved;
                                  }));
    }
  }

  // A result has the draw of the first tensor that it is computed from, unless that is in a list.
  std::optional<std::uint64_t> DrawOfResults(bool is_random, bool is_on_gpu) const {
    if (!reads_.empty()) {
      const c10::IValue& source = arguments_[reads_.front()];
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

  void WriteHistories(const HistoryStep& history) const {
    for (std::size_t i = 0; i < arguments_.size(); ++i) {
      if (IsWritten(schema_.arguments()[i])) history.Write(arguments_[i]);
    }
    for (std::size_t i = 0; i < returns_.size(); ++i) {
      if (!SourceOf(i)) history.Write(returns_[i]);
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
    if (kind == UnknownResult::kZero || !arguments_.front().isTensor()) return;
    const at::Tensor result = OnHost(made);
    const at::Tensor& input = arguments_.front().toTensor();
    const bool is_large = input.numel() > kMaxRealFloats;
    const bool is_of_floats = !IsIntegerOrBool(input.scalar_type()) && result.is_contiguous();
    if (kind == UnknownResult::kHalfTrue) {
      if (is_large && is_of_floats && result.scalar_type() == c10::kBool) GuessMask(result);
    } else if (kind == UnknownResult::kFalse) {
      if (is_large && IsGuessedMask(input)) result.fill_(false);
    } else if (kind != UnknownResult::kSpreadIndices) {
      if (kind == UnknownResult::kPasses || is_large) result.fill_(true);
    } else if (is_of_floats && input.dim() > 0) {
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
  c10::SmallVector<std::size_t> reads_;  // The arguments whose elements it reads.
  std::optional<std::uint64_t> seed_;    // For a random kernel on a GPU.
  bool is_unknown_ = false;
};

}  // namespace

c10::Stack CallDry(const c10::OperatorHandle& op, c10::Stack arguments,
                   const CpuKernel& cpu_kernel) {
  return DryCall(op, std::move(arguments)).Run(cpu_kernel);
}

}  // namespace et::dry_run
