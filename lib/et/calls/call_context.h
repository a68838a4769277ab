#pragma once

#include <vector>

#include "et/calls/read_calls.h"
#include "et/program/call_tree.h"
#include "et/program/program.h"
#include "et/trace/trace.h"

namespace et {

// Facts about each call that are inferred from the nodes around it.

// Sets Collective::state of the Gloo calls.
void FindCallStates(const Program& program, RecordedComms& log);

// Guesses which kind of parallelism each of `log.calls` serves.
std::vector<Parallelism> ParallelismOfCalls(NodeSpan nodes, const CallTree& tree,
                                            const RecordedComms& log);

// Stores those guesses in the calls, to help infer their groups. Does nothing if all calls have
// NCCL records, which name their groups.
void GuessParallelism(NodeSpan nodes, const CallTree& tree, RecordedComms& log);

}  // namespace et
