#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "et/plan/account.h"
#include "et/program/program.h"

// What the nodes recorded inside an operator or a label show about it.
namespace et {

// The outermost operators below `node`, looking through labels.
std::vector<NodeIndex> InnerOperators(const Program& program, NodeIndex node);

// Whether the operators inside `node` compute or alias all that it returns and mutates, so that
// running them does its work. Only allocating or filling with a constant does not count.
bool ChildrenDoTheWork(const Program& program, NodeIndex node);

// Whether the operator only calls itself again with other dtypes, as it does under autocast.
bool Redispatches(const Program& program, NodeIndex node);

// Whether an operator computes something, yet none of the operators inside it does.
bool ComputesUnseen(const Program& program, NodeIndex node);

// Why a label cannot be replayed, if it is compiled code or a Triton kernel. Otherwise empty.
std::string UndescribedWork(const Program& program, NodeIndex node);

// Why a node cannot be replayed, if it ran a kernel that left no node. Otherwise empty.
std::string HiddenKernelReason(const Program& program, NodeIndex node);

// The nodes inside a running operator whose output a later operator takes. Autograd saves such
// tensors for the backward pass: a norm's statistics, a dropout's mask, a pooling's indices.
std::vector<NodeIndex> FindHiddenProducers(const Program& program, std::span<const Role> roles);

// The nodes with which a saved-tensor pack hook made `producer`'s result, as a copy on another
// device or in another dtype. They are recorded inside the operator that saved the tensor, but
// replaying that operator does not run them.
std::vector<NodeIndex> FindPackingCopy(const Program& program, NodeIndex producer);

// Whether `node` is the copy that autograd makes of a tensor before the operator around it changes
// that tensor in place. A replay runs below autograd, so the operator will not make the copy.
bool IsCopyForBackward(const Program& program, NodeIndex node);

// Whether the node's results are newly allocated memory.
bool AllocatesOutputs(const Node& node);

// The peak bytes of the temporaries inside an operator, each alive until its last use. Unlike a sum
// over their addresses, it does not depend on the job's allocator. Empty if there are only a few.
std::optional<std::int64_t> PeakOfTemporaries(const Program& program, NodeIndex outer);

}  // namespace et
