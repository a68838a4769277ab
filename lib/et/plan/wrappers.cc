#include "et/plan/wrappers.h"

#include <algorithm>
#include <map>
#include <unordered_set>

#include "et/ops/comm_ops.h"
#include "et/ops/labels.h"
#include "et/ops/op_traits.h"

namespace et {
namespace {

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

// A custom autograd function that calls its own kernel shows only the buffers it got ready.
bool IsFusedFunction(const Trace& trace, const CallTree& tree, NodeIndex index) {
  if (!MayBeCustomFunction(trace.nodes[index])) return false;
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
    } else if (!OnlyViews(step) || InfoOf(step).wraps_python_data) {
      // Any later use shows that the buffer was filled: by an operator, a collective or Python.
      ForEachTensor(step.inputs,
                    [&](const RecordedTensor& input) { unwritten.erase(input.storage); });
    }
  }
  const auto is_other_work = [&](NodeIndex child) {
    return IsTritonKernel(trace.nodes[child]) || IsParamComms(trace.nodes[child]);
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

bool ComputesUnseen(const Trace& trace, const CallTree& tree, NodeIndex node) {
  const auto computes = [&](NodeIndex index) {
    const Node& op = trace.nodes[index];
    const auto is_new = [](const Parameter& result) {
      return result.base_type == "Tensor" && !result.is_alias;
    };
    if (OnlyInitialises(op) || OnlyViews(op) || InfoOf(op).hides_alias) {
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
  if (IsTritonKernel(trace.nodes[node])) return "it is a Triton kernel";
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
