#include "et/plan/wrappers.h"

#include <fmt/format.h>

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
  const SmallVector<Access> accesses = AccessesOf(node);
  for (std::size_t i = 0; i < inputs.size(); ++i) {
    // A collective's schema does not say what it writes.
    if (accesses[i] >= Access::kUpdate || IsC10dOperator(node)) visit(*inputs[i]);
  }
}

// Autocast runs sums and softmax in float32 by setting their dtype argument, and casts nothing.
bool IsGivenAWiderDType(const Node& outer, const Node& inner) {
  const RecordedTensor* const input = outer.inputs.empty() ? nullptr : outer.inputs[0].tensor();
  return input != nullptr && IsFloat(input->dtype()) && input->dtype() != DType::kFloat32 &&
         !outer.Argument("dtype").integer() &&
         inner.Argument("dtype").integer() == static_cast<std::int64_t>(DType::kFloat32);
}

}  // namespace

std::vector<NodeIndex> InnerOperators(NodeSpan nodes, const CallTree& tree, NodeIndex node) {
  std::vector<NodeIndex> operators;
  const auto inner = tree.descendants(node);
  for (std::size_t i = 0; i < inner.size(); ++i) {
    if (nodes[inner[i]].schema == nullptr) continue;
    operators.push_back(inner[i]);
    i += tree.descendants(inner[i]).size();
  }
  return operators;
}

bool ChildrenDoTheWork(NodeSpan nodes, const CallTree& tree, NodeIndex node) {
  const std::vector<NodeIndex> children = InnerOperators(nodes, tree, node);
  std::unordered_set<std::int64_t> computed;  // Sparse results all have storage 0.
  std::unordered_set<std::int64_t> returned;
  for (const NodeIndex child : children) {
    ForEachTensor(nodes[child].outputs, [&](const RecordedTensor& output) {
      if (!SharesInputStorage(nodes[child], output)) returned.insert(output.storage);
    });
    if (OnlyInitialises(nodes[child])) continue;
    ForEachResult(nodes[child],
                  [&](const RecordedTensor& result) { computed.insert(result.storage); });
  }
  bool has_effect = !computed.empty() || CountTensors(nodes[node].outputs) > 0;
  bool all_computed = true;
  ForEachResult(nodes[node], [&](const RecordedTensor& result) {
    if (HasData(result) || result.is_sparse()) {
      // A result that no child made was made by a kernel, which does more than its children show.
      all_computed = all_computed && computed.contains(result.storage) &&
                     (returned.contains(result.storage) || SharesInputStorage(nodes[node], result));
    }
  });
  return !children.empty() && has_effect && all_computed;
}

bool Redispatches(NodeSpan nodes, const CallTree& tree, NodeIndex node) {
  const Node& outer = nodes[node];
  const auto children = tree.children(node);
  if (children.empty()) return false;
  const Node& last = nodes[children.back()];
  if (last.name == outer.name && IsGivenAWiderDType(outer, last)) return true;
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

bool ComputesUnseen(NodeSpan nodes, const CallTree& tree, NodeIndex node) {
  const auto computes = [&](NodeIndex index) {
    return ComputesBySchema(nodes[index]) && !OnlyViews(nodes[index]);
  };
  const auto is_passed_on = [&](NodeIndex inner) {
    return nodes[inner].name == nodes[node].name || computes(inner);
  };
  return computes(node) && std::ranges::none_of(tree.descendants(node), [&](NodeIndex inner) {
           return nodes[inner].schema != nullptr && is_passed_on(inner);
         });
}

std::string UndescribedWork(const Program& program, NodeIndex node) {
  const auto is_compiled = [&](NodeIndex index) { return IsCompiledCode(program.nodes[index]); };
  const Node& label = program.nodes[node];
  if (!IsUnseenCode(label)) return "";
  if (IsTritonKernel(label)) return "it is a Triton kernel";
  if (const auto fault = program.graph_faults.find(label.id); fault != program.graph_faults.end()) {
    return "it is compiled code, and " + fault->second;
  }
  // Of several labels around one graph, the innermost is named.
  return IsGraphCall(label) || std::ranges::none_of(program.tree.descendants(node), is_compiled)
             ? "it is compiled code, whose fused kernels leave no node"
             : "";
}

std::string HiddenKernelReason(const Program& program, NodeIndex node) {
  const WorkEvidence* const sign = HiddenKernelOf(program, node);
  if (sign == nullptr) return "";
  const Node& scope = program.nodes[node];
  std::string_view kind = IsLabel(scope) ? "an autograd function" : "an operator";
  if (IsOptimizerStep(scope)) kind = "an optimizer's step";
  if (IsScriptFunction(scope)) kind = "a TorchScript function";
  return fmt::format("it is {} whose own kernel leaves no node: it {}", kind, sign->message);
}

bool IsCopyForBackward(NodeSpan nodes, const CallTree& tree, NodeIndex node) {
  const NodeIndex parent = tree.parent(node);
  const Node& copy = nodes[node];
  if (parent == kNoNode || nodes[parent].schema == nullptr || !nodes[parent].name.ends_with('_') ||
      copy.schema == nullptr || !InfoOf(copy).is_plain_copy ||
      tree.children(parent).front() != node) {
    return false;
  }
  const Node& in_place = nodes[parent];
  const RecordedTensor* const self =
      in_place.inputs.empty() ? nullptr : in_place.inputs[0].tensor();
  const RecordedTensor* const result = FirstResult(copy);
  if (self == nullptr || result == nullptr || !HasData(*result) ||
      SharesInputStorage(copy, *result) || !copy.HasInputIn(self->storage) ||
      !copy.Argument("memory_format").is(Value::Kind::kNone)) {
    return false;
  }
  // A copy that the kernel makes for itself is used again before the kernel returns.
  return std::ranges::none_of(tree.children(parent).subspan(1), [&](NodeIndex sibling) {
    return nodes[sibling].HasInputIn(result->storage);
  });
}

}  // namespace et
