#pragma once

#include <cstdint>
#include <optional>
#include <unordered_set>

#include "et/program/call_tree.h"
#include "et/trace/trace.h"

namespace et {

// The id that stands for a null data pointer. A non-empty tensor with it is a subclass wrapper
// (DTensor, say) or a fake tensor, and holds no data of its own.
std::optional<std::int64_t> FindNullStorage(NodeSpan nodes, const CallTree& tree);

// The layouts of tensors that have no storage and are not sparse: the wrappers of torch.func,
// jagged nested tensors, and oneDNN's opaque tensors.
std::unordered_set<const TensorLayout*> FindStoragelessWrappers(NodeSpan nodes);

}  // namespace et
