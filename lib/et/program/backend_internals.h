#ifndef ET_PROGRAM_BACKEND_INTERNALS_H_
#define ET_PROGRAM_BACKEND_INTERNALS_H_

#include <vector>

#include "et/program/call_tree.h"
#include "et/program/comm_log.h"
#include "et/trace/trace.h"

namespace et {

// For each node, whether it is work that a communication backend or a thread pool did on behalf
// of another node. Replaying that node does the work again, so replaying these too would double it.
std::vector<bool> FindBackendInternals(const Trace& trace, const CallTree& tree,
                                       const CommLog& log);

}  // namespace et

#endif  // ET_PROGRAM_BACKEND_INTERNALS_H_
