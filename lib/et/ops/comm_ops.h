#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "et/ops/collective_info.h"
#include "et/trace/trace.h"

namespace et {

// Which collective a node records.

// Under Gloo these are a collective's only record.
inline bool IsC10dOperator(const Node& node) { return node.name.starts_with("c10d::"); }
// It wraps a c10d:: operator, and knows its group and reduction.
bool IsFunctionalCollective(const Node& node);
bool IsWaitTensor(const Node& node);

// Each is empty for a collective that is not known.
std::optional<std::pair<CollectiveKind, C10dOperator>> FindC10dOperator(std::string_view name);
std::optional<CollectiveKind> FindFunctionalCollective(std::string_view name);
std::optional<CollectiveKind> FindRecordedCollective(std::string_view name);  // NCCL's name.

}  // namespace et
