#include "et/plan/wrappers.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "et/base/text.h"
#include "et/comm/c10d_calls.h"
#include "et/comm/param_comms.h"
#include "et/plan/op_traits.h"

namespace et {
namespace {

bool IsKernel(const Node& node) {
  return node.Attr("kernel_backend").text() == "triton" || node.name.starts_with("triton_");
}

bool IsCompiledCode(const Node& node) {
  return node.name.starts_with("Torch-Compiled Region") ||
         node.name.starts_with("## Call CompiledFxGraph") ||
         IsOneOf(node.name, {"CompiledFunction", "CompiledFunctionBackward"});
}

// Calls `visit` with each tensor whose elements the node produces or changes.
template <typename Visitor>
void ForEachResult(const Node& node, const Visitor& visit) {
  ForEachTensor(node.outputs, [&](const RecordedTensor& output) {
    if (output.is_defined() && !SharesInputStorage(node, output)) visit(output);
  });
  const TensorList inputs = TensorsOf(node.inputs);
  const std::vector<Access> accesses = AccessesOf(node);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    // A collective's schema does not say what it writes.
    if (accesses[i] >= Access::kUpdate || IsC10dOperator(node)) visit(*inputs[i]);
  }
}

// A wrapper's id is the one that the call which Python passes on no longer has.
void VoteOnWrapperInputs(const Trace& trace, const CallTree& tree, NodeIndex marker,
                         std::unordered_set<NodeIndex>& voted, std::map<std::int64_t, int>& votes) {
  const NodeIndex wrapper = tree.parent(marker);
  if (wrapper == kNoNode || tree.IsTall(marker) || voted.contains(wrapper)) return;
  const auto inner = tree.descendants(marker);
  const auto passed_on = std::find_if(inner.rbegin(), inner.rend(), [&](NodeIndex node) {
    return trace.nodes[node].name == trace.nodes[wrapper].name;
  });
  if (passed_on == inner.rend()) return;
  voted.insert(wrapper);
  ForEachTensor(trace.nodes[wrapper].inputs, [&](const RecordedTensor& input) {
    if (HasData(input) && !input.shape().empty()) {
      votes[input.storage] += trace.nodes[*passed_on].HasInputIn(input.storage) ? -1 : 1;
    }
  });
}

// Autograd's own nodes end in Backward0, Backward1 and so on, and dispatch all their work.
bool IsBuiltInBackward(std::string_view name) {
  return name.size() > 1 && name.back() >= '0' && name.back() <= '9' &&
         name.substr(0, name.size() - 1).ends_with("Backward");
}

// A custom autograd function that calls its own kernel shows only the buffers it got ready.
bool IsFusedFunction(const Trace& trace, const CallTree& tree, NodeIndex index) {
  constexpr int kBackwardFunctionScope = 1;
  const Node& node = trace.nodes[index];
  if (node.scope > kBackwardFunctionScope || CountTensors(node.inputs) == 0 ||
      IsBuiltInBackward(node.name) || IsParamComms(node) ||
      IsOneOf(node.name, {"PythonSubclass", "PythonDispatchMode"}) ||
      node.name.starts_with("torch::autograd::Copy")) {
    return false;
  }
  const bool allocates = std::ranges::any_of(
      tree.children(index), [&](NodeIndex child) { return OnlyAllocates(trace.nodes[child]); });
  // What cannot be looked through is not passed as a mere label.
  if (!allocates || tree.IsTall(index)) return allocates;
  std::unordered_set<std::int64_t> unwritten;
  std::vector<NodeIndex> inner = InnerOperators(trace, tree, index);
  for (const NodeIndex child : inner) {
    const Node& step = trace.nodes[child];
    if (tree.parent(child) == index && OnlyAllocates(step)) {
      ForEachResult(step, [&](const RecordedTensor& result) {
        if (HasData(result)) unwritten.insert(result.storage);
      });
    } else if (!OnlyViews(step) || step.name == "aten::lift_fresh") {
      // Any later use shows that the buffer was filled: by an operator, a collective or Python.
      ForEachTensor(step.inputs,
                    [&](const RecordedTensor& input) { unwritten.erase(input.storage); });
    }
  }
  const auto is_other_work = [&](NodeIndex child) {
    return IsKernel(trace.nodes[child]) || IsParamComms(trace.nodes[child]);
  };
  return !unwritten.empty() && std::ranges::none_of(tree.descendants(index), is_other_work);
}

}  // namespace

std::vector<NodeIndex> InnerOperators(const Trace& trace, const CallTree& tree, NodeIndex node) {
  std::vector<NodeIndex> operators;
  const auto inner = tree.descendants(node);
  for (std::size_t i = 0; i < inner.size(); ++i) {
    if (trace.nodes[inner[i]].schema == nullptr) continue;
    operators.push_back(inner[i]);
    i += tree.descendants(inner[i]).size();
  }
  return operators;
}

bool ChildrenDoTheWork(const Trace& trace, const CallTree& tree, NodeIndex node) {
  const std::vector<NodeIndex> children = InnerOperators(trace, tree, node);
  std::unordered_set<std::int64_t> computed;  // Sparse results all have storage 0.
  std::unordered_set<std::int64_t> returned;
  for (const NodeIndex child : children) {
    ForEachTensor(trace.nodes[child].outputs, [&](const RecordedTensor& output) {
      if (!SharesInputStorage(trace.nodes[child], output)) returned.insert(output.storage);
    });
    if (OnlyInitialises(trace.nodes[child])) continue;
    ForEachResult(trace.nodes[child],
                  [&](const RecordedTensor& result) { computed.insert(result.storage); });
  }
  bool has_effect = !computed.empty() || CountTensors(trace.nodes[node].outputs) > 0;
  bool all_computed = true;
  ForEachResult(trace.nodes[node], [&](const RecordedTensor& result) {
    if (HasData(result) || result.is_sparse()) {
      // A result that no child made was made by a kernel, which does more than its children show.
      all_computed =
          all_computed && computed.contains(result.storage) &&
          (returned.contains(result.storage) || SharesInputStorage(trace.nodes[node], result));
    }
  });
  return !children.empty() && has_effect && all_computed;
}

bool Redispatches(const Trace& trace, const CallTree& tree, NodeIndex node) {
  const Node& outer = trace.nodes[node];
  const auto children = tree.children(node);
  if (children.empty()) return false;
  const Node& last = trace.nodes[children.back()];
  if (last.schema != outer.schema) return false;
  const auto same_storage = [](const RecordedTensor* a, const RecordedTensor* b) {
    return a->storage == b->storage && a->layout == b->layout;
  };
  const auto same_dtype = [](const RecordedTensor* a, const RecordedTensor* b) {
    return a->dtype() == b->dtype();
  };
  return std::ranges::equal(TensorsOf(last.outputs), TensorsOf(outer.outputs), same_storage) &&
         !std::ranges::equal(TensorsOf(last.inputs), TensorsOf(outer.inputs), same_dtype);
}

std::optional<std::int64_t> FindNullStorage(const Trace& trace, const CallTree& tree) {
  std::unordered_set<NodeIndex> voted;
  std::map<std::int64_t, int> votes;
  for (NodeIndex index = 0; index < std::ssize(trace.nodes); ++index) {
    const Node& node = trace.nodes[index];
    if (node.name == "PythonSubclass") VoteOnWrapperInputs(trace, tree, index, voted, votes);
    const RecordedTensor* const output = node.outputs.empty() ? nullptr : node.outputs[0].tensor();
    if (output == nullptr || output->storage == 0) continue;
    if (output->is_meta() || (node.name == "aten::empty" && output->numel() == 0) ||
        (node.name.ends_with("::_wrap_tensor_autograd") && !SharesInputStorage(node, *output))) {
      return output->storage;
    }
  }
  const auto best =
      std::ranges::max_element(votes, {}, [](const auto& vote) { return vote.second; });
  if (best == votes.end() || best->second <= 0) return std::nullopt;
  return best->first;
}

std::unordered_set<const TensorLayout*> FindStoragelessWrappers(const Trace& trace) {
  std::unordered_set<const TensorLayout*> storageless;
  bool mentions_sparse = false;
  for (const Node& node : trace.nodes) {
    for (const auto values : {node.inputs, node.outputs}) {
      ForEachTensor(values, [&](const RecordedTensor& tensor) {
        if (!tensor.is_sparse()) return;
        storageless.insert(tensor.layout);
        mentions_sparse =
            mentions_sparse || Contains(node.name, "sparse") || Contains(node.name, "coalesce");
      });
    }
  }
  // A sparse tensor is recorded with strides of zero. So is a wrapper that was expanded.
  const auto looks_sparse = [](const TensorLayout* layout) {
    return !layout->shape.empty() && (!layout->strides || std::ranges::count(*layout->strides, 0) ==
                                                              std::ssize(layout->shape));
  };
  if (mentions_sparse || std::ranges::all_of(storageless, looks_sparse)) {
    std::erase_if(storageless, looks_sparse);
  }
  return storageless;
}

bool ComputesUnseen(const Trace& trace, const CallTree& tree, NodeIndex node) {
  const auto computes = [&](NodeIndex index) {
    const Node& op = trace.nodes[index];
    const auto is_new = [](const Parameter& result) {
      return result.base_type == "Tensor" && !result.is_alias;
    };
    if (OnlyInitialises(op) || OnlyViews(op) ||
        IsOneOf(op.name, {"aten::_unsafe_view", "aten::_unpack_dual"})) {
      return false;
    }
    return std::ranges::any_of(op.schema->returns, is_new) ||
           std::ranges::any_of(op.schema->arguments, &Parameter::is_written);
  };
  const auto is_passed_on = [&](NodeIndex inner) {
    return trace.nodes[inner].name == trace.nodes[node].name || computes(inner);
  };
  return computes(node) && std::ranges::none_of(tree.descendants(node), [&](NodeIndex inner) {
           return trace.nodes[inner].schema != nullptr && is_passed_on(inner);
         });
}

std::string_view UndescribedWork(const Trace& trace, const CallTree& tree, NodeIndex node) {
  if (IsKernel(trace.nodes[node])) return "it is a Triton kernel";
  const auto is_compiled = [&](NodeIndex inner) { return IsCompiledCode(trace.nodes[inner]); };
  if (is_compiled(node)) {
    return std::ranges::any_of(tree.descendants(node), is_compiled)
               ? ""
               : "it is compiled code, whose fused kernels leave no node";
  }
  return IsFusedFunction(trace, tree, node)
             ? "it is an autograd function whose own kernel leaves no node"
             : "";
}

}  // namespace et
