#pragma once

#include <span>
#include <vector>

#include "et/plan/classify.h"
#include "et/program/call_tree.h"
#include "et/trace/trace.h"

namespace et {

// The nodes inside a running operator whose output a later operator takes. Autograd saves such
// tensors for the backward pass: a norm's statistics, a dropout's mask, a pooling's indices.
std::vector<NodeIndex> FindHiddenProducers(NodeSpan nodes, const CallTree& tree,
                                           std::span<const Role> roles);

// The nodes with which a hook on saved tensors made `producer`'s result, as a copy on another
// device or of another dtype. They lie inside the operator that saved it, which does not repeat
// them.
std::vector<NodeIndex> FindPackingCopy(NodeSpan nodes, const CallTree& tree, NodeIndex producer);

}  // namespace et
