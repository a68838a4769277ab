#ifndef ET_PROGRAM_NOTED_CALLS_H_
#define ET_PROGRAM_NOTED_CALLS_H_

#include "et/program/comm_log.h"
#include "et/trace/notes.h"

namespace et {

// Gives the calls of `log` their groups, reductions, senders and waits.
void AddNotedFacts(const Notes& notes, const Trace& trace, CommLog& log);

}  // namespace et

#endif  // ET_PROGRAM_NOTED_CALLS_H_
