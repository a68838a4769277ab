#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include <set>

#include "et/plan/account.h"
#include "et/program/program.h"

// Queries about an operator or a label, answered from the nodes recorded inside it.
namespace et {

// Returns the outermost operators below `node`, including those nested inside labels.
std::vector<NodeIndex> InnerOperators(const Program& program, NodeIndex node);

// Whether the operators inside `node` compute or alias every tensor that `node` returns or mutates,
// so they can run in its place. Merely allocating, or filling with a constant, does not count.
bool ChildrenDoTheWork(const Program& program, NodeIndex node);

// Whether the operator only calls itself again with other dtypes, as it does under autocast.
bool Redispatches(const Program& program, NodeIndex node);

// Whether `node` is a computing operator with no inner operator that computes or has its name.
bool ComputesUnseen(const Program& program, NodeIndex node);

// Finds the operators that a dispatch mode answered with the result of an earlier call, without
// running them. Selective checkpointing does so in its recomputation, for the results that it kept.
std::set<NodeIndex> FindCachedCalls(const Program& program);

// Finds the calls by which forward-mode AD computes tangents. PyTorch makes them inside an
// operator, after its kernel, and only for dual tensors, which a replay does not have.
std::set<NodeIndex> FindTangentWork(const Program& program);

// Returns why a label of compiled code or of a Triton kernel cannot be replayed; else "".
std::string UndescribedWork(const Program& program, NodeIndex node);

// Returns why `node` cannot be replayed if it ran a kernel that the trace lacks; else "".
std::string HiddenKernelReason(const Program& program, NodeIndex node);

// Finds nodes that are nested in a replayed operator and whose output a later operator takes.
// Autograd saves such outputs for backward: norm statistics, dropout masks, pooling indices.
std::vector<NodeIndex> FindHiddenProducers(const Program& program, std::span<const Role> roles);

// If `producer`'s result is a copy that a saved-tensor pack hook made on another device or in
// another dtype, returns the nodes that made the copy. They are recorded inside the operator that
// saved the tensor, but replaying that operator does not run them.
std::vector<NodeIndex> FindPackingCopy(const Program& program, NodeIndex producer);

// Whether `node` is autograd's copy of a tensor that the parent operator then changes in place. A
// replay runs below autograd, so replaying the parent does not make this copy.
bool IsCopyForBackward(const Program& program, NodeIndex node);

// Whether the node's results are newly allocated memory.
bool AllocatesOutputs(const Node& node);

// Returns the peak bytes of the temporaries inside `outer`, each alive until its last use. Unlike a
// sum by address, this is independent of the job's allocator. Empty if there are few temporaries.
std::optional<std::int64_t> PeakOfTemporaries(const Program& program, NodeIndex outer);

}  // namespace et
