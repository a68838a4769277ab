#pragma once

#include <vector>

#include "et/calls/read_calls.h"
#include "et/program/call_tree.h"
#include "et/program/recorded_call.h"
#include "et/trace/trace.h"

namespace et {

// For each node, whether it is work that a communication backend or a thread pool did on behalf
// of another node. Replaying that node does the work again, so replaying these too would double it.
std::vector<bool> FindBackendInternals(NodeSpan nodes, const CallTree& tree,
                                       const RecordedComms& log);

}  // namespace et
