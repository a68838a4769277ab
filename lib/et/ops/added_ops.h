#pragma once

#include <string_view>

#include "et/trace/trace.h"

namespace et {

// BuildProgram adds these operators for work that bypassed PyTorch's dispatcher. Each takes a
// string and tensors, and returns a tensor list. Recognize them by schema name, because the node
// may be named after the code that it replaces.

// A compiled graph. The node's children are the graph's operators, whose tensor ids are never
// reused. The string holds the pass (forward, backward or inference) and a hash of the children.
inline constexpr std::string_view kCompiledGraphOp = "et_replay::compiled_graph";
// A graph of ATen operators that does the work of a fused kernel. It is never compiled.
inline constexpr std::string_view kEquivalentOp = "et_replay::equivalent";
// These call an autograd function or launch a Triton kernel. The string tells Python how.
inline constexpr std::string_view kFunctionOp = "et_replay::function";
inline constexpr std::string_view kTritonOp = "et_replay::triton";

// A user's Triton kernel in a saved graph. Its arguments are the launch, as JSON, and the tensors.
inline constexpr std::string_view kTritonInGraphOp = "et_replay::triton_launch";
// This ends a compiled graph's string if the graph has an equivalent in place of flex attention.
inline constexpr std::string_view kFlexAttention = "flex_attention";

// Copies a compiled graph's tensor for a collective that works in place.
inline constexpr std::string_view kCloneSchema =
    "aten::clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor";

// A compute node of a Chakra file. The node's name is this prefix plus its name in the file.
inline constexpr std::string_view kChakraPrefix = "chakra::";
inline constexpr std::string_view kChakraSchema =
    "chakra::compute(Tensor(a!) data, int num_ops) -> ()";

inline bool IsAddedOp(const Node& node, std::string_view op) {
  return node.is_added() && node.schema->name == op;
}
inline bool HoldsGraph(const Node& node) {
  return IsAddedOp(node, kCompiledGraphOp) || IsAddedOp(node, kEquivalentOp);
}
inline bool HasFlexAttention(const Node& node) {
  return IsAddedOp(node, kCompiledGraphOp) && node.inputs.front().text().ends_with(kFlexAttention);
}
inline bool CallsPython(const Node& node) {
  return IsAddedOp(node, kFunctionOp) || IsAddedOp(node, kTritonOp);
}

}  // namespace et
