#include "et/replay/operators.h"

#include <dlfcn.h>

#include <algorithm>
#include <utility>

#include "et/replay/rank_device.h"

namespace et {
namespace {

class DispatchedOperator : public BoundOperator {
 public:
  DispatchedOperator(c10::OperatorHandle handle, BoundArguments arguments, const Node& node)
      : handle_(std::move(handle)), arguments_(std::move(arguments)) {
    for (const Value& output : node.outputs) {
      tensors_in_output_.push_back(TensorsOf(output).size());
    }
  }

  void Call(std::span<const at::Tensor* const> inputs, std::vector<at::Tensor>& outputs) override {
    // The stack is reused, so that a call does not allocate one.
    static thread_local std::vector<c10::IValue> stack;
    stack.clear();
    const TensorArgument* next = arguments_.tensors.begin();
    for (std::size_t position = 0; position < arguments_.constants.size(); ++position) {
      if (next != arguments_.tensors.end() && next->position == position) {
        Push(*next++, inputs, stack);
      } else {
        stack.push_back(arguments_.constants[position]);
      }
    }
    handle_.callBoxed(stack);
    outputs.clear();
    for (std::size_t i = 0; i < tensors_in_output_.size(); ++i) {
      const std::size_t end = outputs.size() + tensors_in_output_[i];
      if (i < stack.size() && stack[i].isTensor()) {
        outputs.push_back(std::move(stack[i]).toTensor());
      }
      if (i < stack.size() && stack[i].isList()) {
        for (const c10::IValue& item : stack[i].toListRef()) {
          if (item.isTensor()) outputs.push_back(item.toTensor());
        }
      }
      outputs.resize(end);
    }
    stack.clear();
  }

 private:
  static void Push(const TensorArgument& argument, std::span<const at::Tensor* const> inputs,
                   std::vector<c10::IValue>& stack) {
    if (argument.form == TensorArgument::Form::kTensor && argument.inputs.front() >= 0) {
      stack.emplace_back(*inputs[argument.inputs.front()]);
    } else {
      stack.push_back(Gather(argument, inputs));
    }
  }
  static c10::IValue Gather(const TensorArgument& argument,
                            std::span<const at::Tensor* const> inputs) {
    const auto tensor = [&](int input) { return input < 0 ? at::Tensor() : *inputs[input]; };
    if (argument.form == TensorArgument::Form::kTensor) return tensor(argument.inputs.front());
    if (argument.form == TensorArgument::Form::kList) {
      const c10::List<at::Tensor> list;
      list.reserve(argument.inputs.size());
      for (const int input : argument.inputs) list.push_back(tensor(input));
      return list;
    }
    const c10::List<std::optional<at::Tensor>> list;
    for (const int input : argument.inputs) {
      list.push_back(input < 0 ? std::nullopt : std::optional(*inputs[input]));
    }
    return list;
  }

  c10::OperatorHandle handle_;
  BoundArguments arguments_;
  c10::SmallVector<std::size_t, 1> tensors_in_output_;
};

// A matmul that first makes both operands contiguous along the reduced dimension, for CPU speed.
class ProductWithFastLayout : public BoundOperator {
 public:
  ProductWithFastLayout(std::unique_ptr<BoundOperator> product, std::size_t first_factor)
      : product_(std::move(product)), first_factor_(first_factor) {}

  void Call(std::span<const at::Tensor* const> inputs, std::vector<at::Tensor>& outputs) override {
    const at::Tensor left = inputs[first_factor_]->contiguous();
    const at::Tensor right = inputs[first_factor_ + 1]->mT().contiguous().mT();
    std::vector<const at::Tensor*> copied(inputs.begin(), inputs.end());
    copied[first_factor_] = &left;
    copied[first_factor_ + 1] = &right;
    product_->Call(copied, outputs);
  }

 private:
  std::unique_ptr<BoundOperator> product_;
  std::size_t first_factor_;
};

std::optional<std::size_t> FactorsToCopy(const Node& node, const Device& device) {
  return device.compute_device().is_cpu() ? FindHalfFactors(node) : std::nullopt;
}

const Translation* TranslationOf(const Node& node, const Device& device) {
  const OpInfo& info = FindOp(node.schema->name);
  if (info.without_python != nullptr && node.is_added() &&
      !c10::Dispatcher::singleton().findSchema({node.schema->name, node.schema->overload})) {
    return info.without_python;
  }
  if (device.compute_device().is_cpu()) return info.on_cpu;
  const bool stays_on_host =
      device.Place("cpu").is_cpu() &&
      std::ranges::all_of(TensorsOf(node.inputs), &RecordedTensor::is_on_host);
  return stays_on_host ? nullptr : info.on_cuda;
}

c10::OperatorName NameOf(const Translation& translation) {
  const std::size_t dot = std::min(translation.to.find('.'), translation.to.size());
  return {std::string(translation.to.substr(0, dot)),
          std::string(translation.to.substr(std::min(dot + 1, translation.to.size())))};
}

// Says what the trace lacks to replay the node on any device. Empty if it lacks nothing.
std::optional<std::string> MissingFromTrace(const Node& node) {
  constexpr std::size_t kLengthOfCutList = 4097;
  if (std::ranges::any_of(node.inputs, [&](const Value& input) {
        return input.items().size() == kLengthOfCutList && !node.is_added();
      })) {
    return "PyTorch cut one of its lists off at 4097 items";
  }
  const auto is_quantized = [](const RecordedTensor& tensor) {
    return tensor.is_defined() && c10::isQIntType(static_cast<c10::ScalarType>(tensor.dtype()));
  };
  if (AnyInputOrOutput(node, is_quantized)) {
    return "the trace holds no scales for its quantized tensors";
  }
  return std::nullopt;
}

bool HasKernel(const c10::OperatorHandle& handle, const Node& node, const Device& device) {
  if (AnyInputOrOutput(node, &RecordedTensor::is_sparse)) return true;
  const auto has_kernel_on = [&](c10::Device place) {
    return handle.hasComputedKernelForDispatchKey(
        c10::computeDispatchKey(at::kFloat, at::kStrided, place));
  };
  return has_kernel_on(device.compute_device()) ||
         (std::ranges::all_of(TensorsOf(node.inputs), &RecordedTensor::is_on_host) &&
          !device.compute_device().is_cpu() && has_kernel_on(c10::kCPU));
}

Result<std::unique_ptr<BoundOperator>> Bind(const Node& node, const Device& device,
                                            Rounding rounding, bool makes_weights) {
  const Translation* const translation = TranslationOf(node, device);
  const c10::OperatorName name = translation != nullptr
                                     ? NameOf(*translation)
                                     : c10::OperatorName(node.schema->name, node.schema->overload);
  std::optional<c10::OperatorHandle> handle = c10::Dispatcher::singleton().findSchema(name);
  if (!handle) {
    return TraceError(IsAten(name.name) ? "this LibTorch does not have it"
                                        : "its library is not loaded, or does not have it");
  }
  if (const auto missing = MissingFromTrace(node)) return TraceError(*missing);
  if (!HasKernel(*handle, node, device)) return TraceError("it has no kernel for this device");
  Result<BoundArguments> arguments =
      BindArguments(node, handle->schema(), translation, device, rounding);
  if (!arguments.ok()) return arguments.error();
  if (!InfoOf(node).packs_with.empty() && makes_weights) {
    if (const Status packed = PackWeights(node, *arguments); !packed.ok()) return packed.error();
  }
  std::unique_ptr<BoundOperator> bound;
  if (node.outputs.size() == 1 && node.outputs[0].is(Value::Kind::kTensor)) {
    bound = BindUnboxed(*handle, *arguments);
  }
  if (!bound) {
    bound = std::make_unique<DispatchedOperator>(*std::move(handle), *std::move(arguments), node);
  }
  if (const auto first = FactorsToCopy(node, device)) {
    bound = std::make_unique<ProductWithFastLayout>(std::move(bound), *first);
  }
  if (translation != nullptr && translation->is_efficient_attention) {
    bound = FitToEfficientAttention(node, std::move(bound));
  }
  return bound;
}

}  // namespace

Result<std::unique_ptr<BoundOperator>> BindOperator(const Node& node, const Device& device,
                                                    Rounding rounding) {
  return Bind(node, device, rounding, /*makes_weights=*/true);
}

Support TorchCatalog::Check(const Node& node) {
  const auto bound = Bind(node, device_, Rounding::kAsRecorded, /*makes_weights=*/false);
  if (!bound.ok()) return {Support::Level::kUnavailable, bound.error().message};
  if (TranslationOf(node, device_) != nullptr) {
    return {.level = Support::Level::kTranslated, .has_own_kernel = true};
  }
  const auto handle =
      c10::Dispatcher::singleton().findSchema({node.schema->name, node.schema->overload});
  return {
      .level = FactorsToCopy(node, device_) ? Support::Level::kTranslated : Support::Level::kRuns,
      .has_own_kernel =
          !handle || !handle->hasKernelForDispatchKey(c10::DispatchKey::CompositeImplicitAutograd)};
}

Status LoadOperatorLibrary(const std::filesystem::path& library) {
  // Pass an absolute path, because dlopen would look for a bare name in the system's folders.
  if (dlopen(std::filesystem::absolute(library).c_str(), RTLD_NOW | RTLD_GLOBAL) != nullptr) {
    return Ok();
  }
  return UsageError(dlerror());  // NOLINT(concurrency-mt-unsafe)
}

}  // namespace et
