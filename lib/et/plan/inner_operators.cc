#include "et/plan/inner_operators.h"

#include <fmt/format.h>

#include <algorithm>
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

// Detects autocast of sum or softmax, which passes dtype=float32 to `inner` and casts no input.
bool IsGivenAWiderDType(const Node& outer, const Node& inner) {
  const RecordedTensor* const input = outer.inputs.empty() ? nullptr : outer.inputs[0].tensor();
  return input != nullptr && IsFloat(input->dtype()) && input->dtype() != DType::kFloat32 &&
         !outer.Argument("dtype").integer() &&
         inner.Argument("dtype").integer() == static_cast<std::int64_t>(DType::kFloat32);
}

}  // namespace

std::vector<NodeIndex> InnerOperators(const Program& program, NodeIndex node) {
  std::vector<NodeIndex> operators;
  const auto inner = program.tree.descendants(node);
  for (std::size_t i = 0; i < inner.size(); ++i) {
    if (program.nodes[inner[i]].schema == nullptr) continue;
    operators.push_back(inner[i]);
    i += program.tree.descendants(inner[i]).size();
  }
  return operators;
}

bool ChildrenDoTheWork(const Program& program, NodeIndex node) {
  const std::vector<NodeIndex> children = InnerOperators(program, node);
  std::unordered_set<std::int64_t> computed;  // Sparse results all have storage 0.
  std::unordered_set<std::int64_t> returned;
  for (const NodeIndex child : children) {
    ForEachTensor(program.nodes[child].outputs, [&](const RecordedTensor& output) {
      if (!SharesInputStorage(program.nodes[child], output)) returned.insert(output.storage);
    });
    const bool only_initialises = OnlyInitialises(program.nodes[child]);
    ForEachResult(program.nodes[child], [&](const RecordedTensor& result) {
      if (!only_initialises || IsGeneratorState(result)) computed.insert(result.storage);
    });
  }
  bool has_effect = !computed.empty() || CountTensors(program.nodes[node].outputs) > 0;
  bool all_computed = true;
  ForEachResult(program.nodes[node], [&](const RecordedTensor& result) {
    if (HasData(result) || result.is_sparse()) {
      // If no child made a result, the operator's own kernel did, so the children are not enough.
      all_computed =
          all_computed && computed.contains(result.storage) &&
          (returned.contains(result.storage) || SharesInputStorage(program.nodes[node], result));
    }
  });
  return !children.empty() && has_effect && all_computed;
}

bool Redispatches(const Program& program, NodeIndex node) {
  const Node& outer = program.nodes[node];
  const auto children = program.tree.children(node);
  if (children.empty()) return false;
  const Node& last = program.nodes[children.back()];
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

bool ComputesUnseen(const Program& program, NodeIndex node) {
  const auto computes = [&](NodeIndex index) {
    return ComputesBySchema(program.nodes[index]) && !OnlyViews(program.nodes[index]);
  };
  const auto takes_over = [&](NodeIndex inner) {
    const Node& op = program.nodes[inner];
    return op.schema != nullptr && (op.name == program.nodes[node].name || computes(inner));
  };
  return computes(node) && std::ranges::none_of(program.tree.descendants(node), takes_over);
}

std::set<NodeIndex> FindCachedCalls(const Program& program) {
  std::set<NodeIndex> cached;
  std::set<std::pair<std::string_view, std::int64_t>> results;  // An operator and a storage.
  const auto computes = [&](NodeIndex index) {
    const Node& node = program.nodes[index];
    return node.schema != nullptr && ComputesBySchema(node) && !OnlyViews(node);
  };
  for (NodeIndex mode = 0; mode < std::ssize(program.nodes); ++mode) {
    if (!IsModeDispatch(program.nodes[mode])) continue;
    const NodeIndex call = program.tree.parent(mode);
    if (call == kNoNode || program.tree.IsTall(call) || !computes(call)) continue;
    const Node& node = program.nodes[call];
    const RecordedTensor* const result = FirstResult(node);
    if (result == nullptr || result->storage == program.null_storage ||
        SharesInputStorage(node, *result)) {
      continue;
    }
    if (std::ranges::any_of(program.tree.descendants(mode), computes)) {
      results.emplace(node.name, result->storage);
    } else if (results.contains({node.name, result->storage})) {
      cached.insert(call);
    }
  }
  return cached;
}

std::set<NodeIndex> FindTangentWork(const Program& program) {
  std::set<NodeIndex> work;
  std::unordered_set<std::int64_t> tangents;  // By storage.
  for (NodeIndex marker = 0; marker < std::ssize(program.nodes); ++marker) {
    const Node& node = program.nodes[marker];
    const OpInfo& info = InfoOf(node);
    const NodeIndex outer = program.tree.parent(marker);
    if ((!info.precedes_tangent && !info.checks_tangent) || outer == kNoNode) continue;
    const Node& op = program.nodes[outer];
    const auto is_tangent = [&](const RecordedTensor& input) {
      return HasData(input) && tangents.contains(input.storage) && !op.HasInputIn(input.storage);
    };
    const auto begins = [&](NodeIndex child) {
      return child == marker || AnyTensor(program.nodes[child].inputs, is_tangent);
    };
    if (op.schema != nullptr && !OnlyViews(op) && !tangents.empty() && !work.contains(marker)) {
      const auto children = program.tree.children(outer);
      work.insert(std::ranges::find_if(children, begins), children.end());
      // An operator that works in place first copies its old value, which the formula needs.
      if (op.name.ends_with('_') && InfoOf(program.nodes[children.front()]).is_plain_copy) {
        work.insert(children.front());
      }
    }
    const TensorList inputs = TensorsOf(node.inputs);
    if (info.checks_tangent && !inputs.empty()) tangents.insert(inputs.front()->storage);
  }
  return work;
}

std::string UndescribedWork(const Program& program, NodeIndex node) {
  const auto is_compiled = [&](NodeIndex index) { return IsCompiledCode(program.nodes[index]); };
  const Node& label = program.nodes[node];
  if (!IsUnseenCode(label)) return "";
  if (IsTritonKernel(label)) return "it is a Triton kernel";
  if (const auto fault = program.graph_faults.find(label.id); fault != program.graph_faults.end()) {
    return "it is compiled code, and " + fault->second;
  }
  // If several labels are nested around one graph, only the innermost is reported.
  return IsGraphCall(label) || std::ranges::none_of(program.tree.descendants(node), is_compiled)
             ? "it is compiled code, whose fused kernels leave no node"
             : "";
}

std::string HiddenKernelReason(const Program& program, NodeIndex node) {
  const WorkEvidence* const evidence = HiddenKernelOf(program, node);
  if (evidence == nullptr) return "";
  const Node& scope = program.nodes[node];
  std::string_view kind = IsLabel(scope) ? "an autograd function" : "an operator";
  if (IsOptimizerStep(scope)) kind = "an optimizer's step";
  if (IsScriptFunction(scope)) kind = "a TorchScript function";
  return fmt::format("it is {} whose own kernel leaves no node: it {}", kind, evidence->message);
}

}  // namespace et
