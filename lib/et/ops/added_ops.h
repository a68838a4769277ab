#pragma once

#include <string_view>

#include "et/trace/trace.h"

namespace et {

// The operators that a program adds for work that the dispatcher did not see. Each takes a text,
// then tensors, and returns a list. Their nodes have the name of what they stand for.

// Its children are the graph, in which a tensor's id is its identity. The text is the pass and
// a hash of those children.
inline constexpr std::string_view kCompiledGraphOp = "et_replay::compiled_graph";
// The same for operators that do the work of a fused kernel. They are never compiled.
inline constexpr std::string_view kEquivalentOp = "et_replay::equivalent";
// The text is a record, from which Python makes the call.
inline constexpr std::string_view kFunctionOp = "et_replay::function";
inline constexpr std::string_view kTritonOp = "et_replay::triton";

// Copies a compiled graph's tensor for a collective that works in place.
inline constexpr std::string_view kCloneSchema =
    "aten::clone(Tensor self, *, MemoryFormat? memory_format=None) -> Tensor";

// A compute node of a Chakra file. Its node has the file's name for it after the prefix.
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
