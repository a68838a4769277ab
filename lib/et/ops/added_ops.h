#pragma once

#include <string_view>

#include "et/trace/trace.h"

namespace et {

// Operators that BuildProgram adds for work that the dispatcher did not see. Each takes a string,
// then tensors, and returns a tensor list. The node may be named after the code that it replaces,
// so recognize these by their schema.

// A compiled graph. The node's children are the graph's operators, and their tensor ids are never
// reused. The string holds the pass and a hash of those children.
inline constexpr std::string_view kCompiledGraphOp = "et_replay::compiled_graph";
// A graph of ATen operators that does the work of a fused kernel. It is never compiled.
inline constexpr std::string_view kEquivalentOp = "et_replay::equivalent";
// An autograd function and a Triton launch. The string tells Python how to make the call.
inline constexpr std::string_view kFunctionOp = "et_replay::function";
inline constexpr std::string_view kTritonOp = "et_replay::triton";

// Copies a compiled graph's tensor for a collective that works in place.
inline constexpr std::string_view kCloneSchema =
    "aten::clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor";

// A compute node of a Chakra file. The node's name is the prefix, then its name in the file.
inline constexpr std::string_view kChakraPrefix = "chakra::";
inline constexpr std::string_view kChakraSchema =
    "chakra::compute(Tensor(a!) data, int num_ops) -> ()";

inline bool IsAddedOp(const Node& node, std::string_view op) {
  return node.is_added() && node.schema->name == op;
}
inline bool HoldsGraph(const Node& node) {
  return IsAddedOp(node, kCompiledGraphOp) || IsAddedOp(node, kEquivalentOp);
}
inline bool CallsPython(const Node& node) {
  return IsAddedOp(node, kFunctionOp) || IsAddedOp(node, kTritonOp);
}

}  // namespace et
