#ifndef ET_PROGRAM_C10D_CALLS_H_
#define ET_PROGRAM_C10D_CALLS_H_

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

#endif  // ET_PROGRAM_C10D_CALLS_H_
