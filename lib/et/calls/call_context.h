#pragma once

#include <vector>

#include "et/calls/read_calls.h"
#include "et/program/call_tree.h"
#include "et/program/program.h"
#include "et/trace/trace.h"

namespace et {

// What the nodes around each call say about it.

void FindCallStates(const Program& program, RecordedComms& log);

// Parallel to the log's calls.
std::vector<Parallelism> ParallelismOfCalls(NodeSpan nodes, const CallTree& tree,
                                            const RecordedComms& log);

// Sets it in the calls, where their groups may have to be inferred.
void GuessParallelism(NodeSpan nodes, const CallTree& tree, RecordedComms& log);

}  // namespace et
