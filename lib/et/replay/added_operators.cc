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

#include "et/base/text.h"
#include "et/ops/added_ops.h"
#include "et/ops/option_words.h"
#include "et/replay/graph_interpreter.h"
#include "et/replay/output_check.h"

namespace et {
namespace {

// Python learns a graph by tracing the interpreter on fake tensors. So it sees only operators that
// were bound as a trace's are, already translated for this device.
BoundOperator*& TracedGraph() {
  static BoundOperator* graph = nullptr;
  return graph;
}

std::vector<at::Tensor> TraceGraph(at::TensorList inputs) {
  TORCH_CHECK(TracedGraph() != nullptr, "no graph is being compiled");
  std::vector<const at::Tensor*> arguments;
  for (const at::Tensor& input : inputs) arguments.push_back(&input);
  std::vector<at::Tensor> outputs;
  TracedGraph()->Call(arguments, outputs);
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

// Inductor writes a string argument into the code that it generates.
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

class PythonOperator : public BoundOperator {
 public:
  PythonOperator(const Node& node, std::int64_t number, std::string caveat)
      : call_(c10::Dispatcher::singleton().findSchemaOrThrow("et_replay::call", "")),
        number_(number),
        caveat_(std::move(caveat)),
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

  std::string Caveat() const override { return caveat_; }

 private:
  c10::OperatorHandle call_;
  std::int64_t number_;
  std::string caveat_;
  TensorList inputs_;
  TensorList outputs_;
};

class UnfusedGraph : public BoundOperator {
 public:
  UnfusedGraph(std::unique_ptr<BoundOperator> interpreter, std::string caveat)
      : interpreter_(std::move(interpreter)), caveat_(std::move(caveat)) {}

  void Call(std::span<const at::Tensor* const> inputs, std::vector<at::Tensor>& outputs) override {
    interpreter_->Call(inputs, outputs);
  }
  std::string Caveat() const override { return caveat_; }

 private:
  std::unique_ptr<BoundOperator> interpreter_;
  std::string caveat_;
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
  TracedGraph() = &interpreter;
  Result<std::int64_t> number = Prepare(program_.nodes[index], "graph");
  TracedGraph() = nullptr;
  return number;
}

Result<std::unique_ptr<BoundOperator>> AddedOperators::Bind(NodeIndex index) {
  using Bound = std::unique_ptr<BoundOperator>;
  const Node& node = program_.nodes[index];
  if (CallsPython(node)) {
    const bool is_triton = IsAddedOp(node, kTritonOp);
    const Result<std::int64_t> number = Prepare(node, is_triton ? "triton" : "function");
    if (!number.ok()) return number.error();
    const bool is_interpreted = is_triton && device_.compute_device().is_cpu();
    return Bound(std::make_unique<PythonOperator>(
        node, *number, is_interpreted ? "ran in Triton's interpreter" : ""));
  }
  // If this fails, so will the compilation, which says why.
  if (python_ != nullptr && compiled_.empty() && IsAddedOp(node, kCompiledGraphOp)) {
    progress_.Begin("importing Inductor");
    std::ignore = python_->Import("torch._inductor.inductor_prims");
  }
  Result<Bound> interpreter = BindGraph(program_, index, device_);
  if (!interpreter.ok()) return interpreter;
  if (IsAddedOp(node, kEquivalentOp)) {
    return Bound(
        std::make_unique<UnfusedGraph>(*std::move(interpreter), "ran as PyTorch's own operators"));
  }
  const std::string_view text = node.inputs.front().text();
  if (!compiled_.contains(text)) compiled_.emplace(text, Compile(index, **interpreter));
  const Result<std::int64_t>& number = compiled_.at(text);
  if (number.ok()) return Bound(std::make_unique<PythonOperator>(node, *number, ""));
  return Bound(std::make_unique<UnfusedGraph>(
      *std::move(interpreter), fmt::format("ran unfused ({})", number.error().message)));
}

}  // namespace et
