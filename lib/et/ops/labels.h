#pragma once

#include <string_view>

#include "et/base/text.h"
#include "et/trace/trace.h"

namespace et {

// The nodes that PyTorch writes around operators. They have no schema, so only their names tell
// what they are.

inline constexpr std::string_view kGroupTableLabel = "## process_group:init ##";
inline constexpr std::string_view kParamCommsLabel = "record_param_comms";

// The N of ProfilerStep#N; empty for any other name.
inline std::optional<std::int64_t> ProfilerStepNumber(std::string_view name) {
  constexpr std::string_view kStart = "ProfilerStep#";
  return name.starts_with(kStart) ? ParseInteger<std::int64_t>(name.substr(kStart.size()))
                                  : std::nullopt;
}

// NCCL's record of a call or a wait.
inline bool IsParamComms(const Node& node) { return node.name == kParamCommsLabel; }
// A backend opened it for a collective in flight: gloo:all_reduce, nccl:send.
bool IsBackendRange(const Node& node);
inline bool IsGlooRange(const Node& node) { return node.name.starts_with("gloo:"); }

// It opens or closes a label.
inline bool IsLabelOperator(std::string_view name) { return name.starts_with("profiler::"); }
inline bool IsLabel(const Node& node) {
  return node.schema == nullptr || IsLabelOperator(node.name);
}

// The recorder's own. One lasts as long as a compiled graph runs, and has its inputs. The other
// has the tensors that a graph or a function has just returned.
inline bool IsGraphCall(const Node& node) { return node.name == "## et_replay graph ##"; }
inline bool IsResultsLabel(const Node& node) { return node.name == "## et_replay results ##"; }

// The kernel of the operator around it, which PyTorch's Python registers as it is imported.
inline bool IsPythonKernel(const Node& node) { return node.name.starts_with("_native::"); }
bool IsTritonKernel(const Node& node);
bool IsCompiledCode(const Node& node);
// It holds a whole Python function, with what runs eagerly between its graphs.
inline bool IsCompiledFrame(const Node& node) {
  return node.name.starts_with("Torch-Compiled Region");
}
// Compiled code or a Triton kernel, whose work the program does not have.
inline bool IsUnseenCode(const Node& node) {
  return node.standing == Standing::kRecorded && (IsCompiledCode(node) || IsTritonKernel(node));
}
// The profiler shows the compiler's phases so.
inline bool IsCompilation(const Node& node) { return node.name.ends_with(" (dynamo_timed)"); }
// Python has taken over the operator around it, for a tensor subclass.
inline bool IsSubclassDispatch(const Node& node) { return node.name == "PythonSubclass"; }
inline bool IsModeDispatch(const Node& node) { return node.name == "PythonDispatchMode"; }

// One of autograd's nodes, with the gradients that it receives as its inputs.
inline bool IsBackwardFunction(const Node& node) { return node.scope == 1; }
inline bool IsScriptFunction(const Node& node) { return node.scope == 2; }
// Autograd's range around one of them and its hooks.
inline bool IsBackwardRange(const Node& node) {
  return node.name.starts_with("autograd::engine::evaluate_function");
}
// The node that gives a parameter its gradient, or the range around it.
inline bool IsAccumulateGrad(const Node& node) {
  return node.name.ends_with("torch::autograd::AccumulateGrad");
}
inline bool IsOptimizerStep(const Node& node) { return node.name.starts_with("Optimizer.step#"); }
// The step of one of torch.optim's own classes, by its name.
bool IsStockOptimizerStep(const Node& node);
// A range of FSDP's own work, which holds none of the model's.
inline bool IsFsdpRange(const Node& node) {
  return node.name.starts_with("FSDP::") || node.name.starts_with("FullyShardedDataParallel._");
}
// The job waits in it for its next batch.
inline bool IsDataLoaderRange(const Node& node) {
  return node.name.starts_with("enumerate(DataLoader)");
}

// One of autograd's built-in nodes, or the range around any.
bool IsAutogradsOwn(const Node& node);
// Whether it may be a user's autograd function. PyTorch's own dispatch all their work.
bool MayBeCustomFunction(const Node& node);

}  // namespace et
