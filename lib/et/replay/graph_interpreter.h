#ifndef ET_REPLAY_GRAPH_INTERPRETER_H_
#define ET_REPLAY_GRAPH_INTERPRETER_H_

#include <memory>
#include <span>
#include <vector>

#include "et/program/rank_program.h"
#include "et/replay/operators.h"

namespace et {

// Runs the operators of a graph one by one. The error says why one of them cannot run here.
Result<std::unique_ptr<BoundOperator>> BindGraph(const RankProgram& program, NodeIndex graph,
                                                 const Device& device);

}  // namespace et

#endif  // ET_REPLAY_GRAPH_INTERPRETER_H_
