#pragma once

#include <optional>
#include <string_view>
#include <utility>

#include "et/ops/collective_info.h"
#include "et/trace/trace.h"

namespace et {

// Under Gloo, the c10d:: operator is the only record of a collective.
inline bool IsC10dOperator(const Node& node) { return node.name.starts_with("c10d::"); }
// A functional collective wraps a c10d:: operator, and has its group and reduction as arguments.
bool IsFunctionalCollective(const Node& node);
bool IsWaitTensor(const Node& node);

// These return nothing for an unknown collective.
std::optional<std::pair<CollectiveKind, C10dOperator>> FindC10dOperator(std::string_view name);
std::optional<CollectiveKind> FindFunctionalCollective(std::string_view name);
// `name` is the collective's name in record_param_comms.
std::optional<CollectiveKind> FindRecordedCollective(std::string_view name);

}  // namespace et
