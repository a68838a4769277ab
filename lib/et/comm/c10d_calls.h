#ifndef ET_COMM_C10D_CALLS_H_
#define ET_COMM_C10D_CALLS_H_

#include <optional>

#include "et/comm/recorded_call.h"
#include "et/trace/trace.h"

namespace et {

// A c10d:: operator. Under Gloo these are a collective's only record.
bool IsC10dOperator(const Node& node);
// A functional collective, which wraps a c10d:: operator and knows its group and reduction.
bool IsFunctionalCollective(const Node& node);
bool IsWaitTensor(const Node& node);

// Both are empty for a collective that is not known.
std::optional<RecordedCall> ReadC10dOperator(const Node& node);
std::optional<RecordedCall> ReadFunctionalCollective(const Node& node);

// Adds what the functional collective around `collective` knows about it.
void AddFunctionalFacts(const Node& wrapper, Collective& collective);

}  // namespace et

#endif  // ET_COMM_C10D_CALLS_H_
