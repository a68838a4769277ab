#pragma once

#include <vector>

#include "et/program/call_tree.h"
#include "et/program/program.h"
#include "et/program/recorded_call.h"
#include "et/trace/trace.h"

namespace et {

// The calls, waits and groups among the program's nodes.
RecordedComms ReadCalls(const Program& program);

// Adds the groups, reductions, senders and waits in `notes` to the program's calls, and sets
// Program::history.
void AddNotedCalls(const Notes& notes, Program& program);

// Facts about each call that are inferred from the nodes around it.

// Sets Collective::state of the Gloo calls.
void FindCallStates(const Program& program, RecordedComms& log);

// Guesses which kind of parallelism each of `log.calls` serves.
std::vector<Parallelism> ParallelismOfCalls(NodeSpan nodes, const CallTree& tree,
                                            const RecordedComms& log);

// Stores those guesses in the calls, to help infer their groups. Does nothing if all calls have
// NCCL records, which name their groups.
void GuessParallelism(NodeSpan nodes, const CallTree& tree, RecordedComms& log);

// For each node, whether it is work that a communication backend or a thread pool did on behalf
// of another node. Replaying that node does the work again, so replaying these too would double it.
std::vector<bool> FindBackendInternals(NodeSpan nodes, const CallTree& tree,
                                       const RecordedComms& log);

}  // namespace et
