#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "et/program/call_tree.h"
#include "et/program/program.h"
#include "et/trace/trace.h"

namespace et {

// The operators nearest below `node`, looking through labels.
std::vector<NodeIndex> InnerOperators(NodeSpan nodes, const CallTree& tree, NodeIndex node);

// Whether the operators inside `node` compute or alias all that it returns and mutates, so that
// running them does its work. Only allocating or filling with a constant does not count.
bool ChildrenDoTheWork(NodeSpan nodes, const CallTree& tree, NodeIndex node);

// Whether the operator only passes its call on to itself, as autocast does after casting.
bool Redispatches(NodeSpan nodes, const CallTree& tree, NodeIndex node);

// Whether an operator computes something, yet none of the operators inside it does.
bool ComputesUnseen(NodeSpan nodes, const CallTree& tree, NodeIndex node);

// Why a node without a schema is work that the trace shows but does not describe; empty for a
// mere label.
std::string UndescribedWork(const Program& program, NodeIndex node);

// The same for a node in which dataflow shows that a kernel ran unseen.
std::string HiddenKernelReason(const Program& program, NodeIndex node);

// Whether autograd made this copy of the tensor that the operator around it changes in place. A
// replay runs below autograd, so the operator will not make it.
bool IsCopyForBackward(NodeSpan nodes, const CallTree& tree, NodeIndex node);

}  // namespace et
