#ifndef ET_PROGRAM_CALL_CONTEXT_H_
#define ET_PROGRAM_CALL_CONTEXT_H_

#include <vector>

#include "et/program/call_tree.h"
#include "et/program/comm_log.h"
#include "et/trace/trace.h"

namespace et {

// What the nodes around each call say about it.

void FindCallStates(const Trace& trace, const CallTree& tree, CommLog& log);

// Parallel to the log's calls.
std::vector<Parallelism> ParallelismOfCalls(const Trace& trace, const CallTree& tree,
                                            const CommLog& log);

// Sets it in the calls, where their groups may have to be inferred.
void GuessParallelism(const Trace& trace, const CallTree& tree, CommLog& log);

}  // namespace et

#endif  // ET_PROGRAM_CALL_CONTEXT_H_
