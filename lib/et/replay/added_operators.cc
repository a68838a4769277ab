#include "et/replay/added_operators.h"

#include <ATen/core/dispatch/Dispatcher.h>
#include <fmt/format.h>
#include <torch/library.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <condition_variable>
#include <mutex>
#include <stop_token>
#include <thread>
#include <tuple>
#include <utility>
#include <vector>

#include "et/ops/added_ops.h"
#include "et/ops/privacy.h"
#include "et/replay/output_check.h"

namespace et {
namespace {

// The interpreter of the graph that is being compiled. Python obtains the graph by tracing this
// interpreter on fake tensors, so Inductor sees only operators that BindOperator has accepted and
// translated for this device.
BoundOperator* traced_graph = nullptr;

std::vector<at::Tensor> TraceGraph(at::TensorList inputs) {
  TORCH_CHECK(traced_graph != nullptr, "no graph is being compiled");
  std::vector<const at::Tensor*> arguments;
  for (const at::Tensor& input : inputs) arguments.push_back(&input);
  std::vector<at::Tensor> outputs;
  traced_graph->Call(arguments, outputs);
  return outputs;
}

void RegisterTracing() {
  static const auto* const kLibrary = [] {
    auto* const library =
        new torch::Library(torch::Library::FRAGMENT, "et_replay", std::nullopt, __FILE__, __LINE__);
    library->def("trace_graph(Tensor[] inputs) -> Tensor[]", TraceGraph);
    return library;
  }();
  static_cast<void>(kLibrary);
}

// Whether every string in `values` is a known operator option, such as "tanh". Other strings are
// unsafe, because Inductor pastes them into the code that it generates.
bool HasOnlyKnownWords(std::span<const Value> values) {
  return std::ranges::all_of(values, [](const Value& value) {
    return HasOnlyKnownWords(value.items()) &&
           (!value.is(Value::Kind::kString) || IsOptionWord(value.text()));
  });
}

nlohmann::json LayoutsOf(std::span<const Value> values, const Device& device) {
  nlohmann::json layouts = nlohmann::json::array();
  ForEachTensor(values, [&](const RecordedTensor& tensor) {
    layouts.push_back({{"dtype", Describe(tensor.dtype()).name},
                       {"shape", tensor.layout->shape},
                       {"strides", tensor.layout->StridesOrContiguous()},
                       {"offset", tensor.offset},
                       {"device", device.Place(tensor.layout->device).str()}});
  });
  return layouts;
}

class PythonOperator : public AddedOperator {
 public:
  PythonOperator(const Node& node, std::int64_t number)
      : call_(c10::Dispatcher::singleton().findSchemaOrThrow("et_replay::call", "")),
        number_(number),
        inputs_(HoldsGraph(node) ? TensorsOf(node.inputs) : TensorList()),
        outputs_(TensorsOf(node.outputs)) {}

  void Call(std::span<const at::Tensor* const> inputs, std::vector<at::Tensor>& outputs) override {
    const c10::List<at::Tensor> list;
    list.reserve(inputs.size());
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      // Compiled code takes only the strides that it was compiled for.
      const bool fits = inputs_.empty() || !HasShapeAndType(*inputs[i], *inputs_[i]) ||
                        HasStrides(*inputs[i], *inputs_[i]->layout);
      list.push_back(fits ? *inputs[i] : Restrided(*inputs[i], *inputs_[i]));
    }
    std::vector<c10::IValue> stack = {number_, list};
    call_.callBoxed(stack);
    outputs = stack.front().toTensorVector();
    const auto has_type = [](const at::Tensor& output, const RecordedTensor* recorded) {
      return static_cast<DType>(output.scalar_type()) == recorded->dtype();
    };
    TORCH_CHECK(std::ranges::equal(outputs, outputs_, has_type),
                "it returned other tensors than in the job");
  }

 private:
  c10::OperatorHandle call_;
  std::int64_t number_;
  TensorList inputs_;
  TensorList outputs_;
};

void TickUntilStopped(const std::stop_token& stop, Progress& progress) {
  const auto end = std::chrono::steady_clock::now() + kLongestCompilation;
  std::mutex lock;
  std::unique_lock held(lock);
  std::condition_variable_any stopped;
  while (!stopped.wait_for(held, stop, std::chrono::milliseconds(200), [&] {
    return stop.stop_requested();
  }) && std::chrono::steady_clock::now() < end) {
    progress.Tick();
  }
}

}  // namespace

Result<std::int64_t> AddedOperators::Prepare(const Node& node, const std::string& kind) {
  if (python_ == nullptr) return UsageError("this et_replay has no Python");
  const nlohmann::json call = {{"text", node.inputs.front().text()},
                               {"device", device_.compute_device().str()},
                               {"inputs", LayoutsOf(node.inputs, device_)},
                               {"outputs", LayoutsOf(node.outputs, device_)}};
  progress_.Enter(node.id, fmt::format("the compilation of {}", node.name), /*waits=*/false,
                  Rule::kStoodIn);
  const std::jthread ticker(TickUntilStopped, std::ref(progress_));
  return python_->Prepare(kind,
                          call.dump(-1, ' ', false, nlohmann::json::error_handler_t::replace));
}

Result<std::int64_t> AddedOperators::Compile(NodeIndex index, BoundOperator& interpreter) {
  for (const NodeIndex inner : program_.tree.children(index)) {
    const Node& node = program_.nodes[inner];
    if (HasOnlyKnownWords(node.inputs)) continue;
    return TraceError(fmt::format("{} has a text that must not reach generated code", node.name));
  }
  if (python_ != nullptr) RegisterTracing();
  traced_graph = &interpreter;
  Result<std::int64_t> number = Prepare(program_.nodes[index], "graph");
  traced_graph = nullptr;
  return number;
}

Result<std::unique_ptr<BoundOperator>> AddedOperators::Bind(NodeIndex index) {
  using Bound = std::unique_ptr<BoundOperator>;
  const Node& node = program_.nodes[index];
  if (CallsPython(node)) {
    const bool is_triton = IsAddedOp(node, kTritonOp);
    const Result<std::int64_t> number = Prepare(node, is_triton ? "triton" : "function");
    if (!number.ok()) return number.error();
    auto op = std::make_unique<PythonOperator>(node, *number);
    if (is_triton && device_.compute_device().is_cpu()) op->caveat = "ran in Triton's interpreter";
    return Bound(std::move(op));
  }
  // A failed import is ignored here, because the compilation then fails and reports the reason.
  if (python_ != nullptr && compiled_.empty() && IsAddedOp(node, kCompiledGraphOp)) {
    progress_.Begin("importing Inductor");
    std::ignore = python_->Import("torch._inductor.inductor_prims");
  }
  Result<std::unique_ptr<AddedOperator>> interpreter = BindGraph(program_, index, device_);
  if (!interpreter.ok()) return interpreter.error();
  if (IsAddedOp(node, kEquivalentOp)) {
    (*interpreter)->caveat = "ran as PyTorch's own operators";
    return Bound(*std::move(interpreter));
  }
  const std::string_view text = node.inputs.front().text();
  if (!compiled_.contains(text)) compiled_.emplace(text, Compile(index, **interpreter));
  const Result<std::int64_t>& number = compiled_.at(text);
  if (number.ok()) {
    auto op = std::make_unique<PythonOperator>(node, *number);
    if (HasFlexAttention(node)) op->caveat = "ran flex attention as PyTorch's own attention";
    return Bound(std::move(op));
  }
  (*interpreter)->caveat = fmt::format("ran unfused ({})", number.error().message);
  return Bound(*std::move(interpreter));
}

}  // namespace et
