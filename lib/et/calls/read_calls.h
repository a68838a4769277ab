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

// Sets Collective::state of each Gloo call: whether it had ended when the recording stopped.
void FindCallStates(const Program& program, RecordedComms& log);

// Guesses from the surrounding nodes which kind of parallelism each of `log.calls` serves.
std::vector<Parallelism> ParallelismOfCalls(NodeSpan nodes, const CallTree& tree,
                                            const RecordedComms& log);

// Stores the result of ParallelismOfCalls in the calls, to help infer their groups. Does nothing if
// all calls have NCCL records, which name their groups.
void GuessParallelism(NodeSpan nodes, const CallTree& tree, RecordedComms& log);

// Marks the nodes that a communication backend or a thread pool ran on behalf of another node.
// Replaying that other node repeats their work, so they must not be replayed as well.
std::vector<bool> FindBackendInternals(NodeSpan nodes, const CallTree& tree,
                                       const RecordedComms& log);

}  // namespace et
