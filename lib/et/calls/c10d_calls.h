#pragma once

#include <optional>

#include "et/program/recorded_call.h"
#include "et/trace/trace.h"

namespace et {

// Both are empty for a collective that is not known.
std::optional<RecordedCall> ReadC10dOperator(const Node& node);
std::optional<RecordedCall> ReadFunctionalCollective(const Node& node);

// Adds what the functional collective around `collective` knows about it.
void AddFunctionalFacts(const Node& wrapper, Collective& collective);

}  // namespace et
