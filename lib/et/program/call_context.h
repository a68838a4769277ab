#ifndef ET_PROGRAM_CALL_CONTEXT_H_
#define ET_PROGRAM_CALL_CONTEXT_H_

#include "et/program/call_tree.h"
#include "et/program/comm_log.h"
#include "et/trace/trace.h"

namespace et {

// What the nodes around each call say about it.

void FindCallStates(const Trace& trace, const CallTree& tree, CommLog& log);

void GuessParallelism(const Trace& trace, const CallTree& tree, CommLog& log);

}  // namespace et

#endif  // ET_PROGRAM_CALL_CONTEXT_H_
