#ifndef ET_PLAN_WRAPPERS_H_
#define ET_PLAN_WRAPPERS_H_

#include <cstdint>
#include <optional>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "et/program/call_tree.h"
#include "et/trace/trace.h"

namespace et {

// The operators nearest below `node`, looking through labels.
std::vector<NodeIndex> InnerOperators(const Trace& trace, const CallTree& tree, NodeIndex node);

// Whether the operators inside `node` compute or alias all that it returns and mutates, so that
// running them does its work. Only allocating or filling with a constant does not count.
bool ChildrenDoTheWork(const Trace& trace, const CallTree& tree, NodeIndex node);

// Whether the operator only passes its call on to itself, as autocast does after casting.
bool Redispatches(const Trace& trace, const CallTree& tree, NodeIndex node);

// Whether an operator computes something, yet none of the operators inside it does.
bool ComputesUnseen(const Trace& trace, const CallTree& tree, NodeIndex node);

// Why a node without a schema is work that the trace shows but does not describe; empty for a
// mere label.
std::string_view UndescribedWork(const Trace& trace, const CallTree& tree, NodeIndex node);

}  // namespace et

#endif  // ET_PLAN_WRAPPERS_H_
