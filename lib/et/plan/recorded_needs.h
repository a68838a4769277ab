#pragma once

#include "et/program/program.h"

namespace et {

// Returns what was recorded about the values of `node`'s inputs: the data and ranges saved for
// `node` or for an operator around or inside it, and the elements that `node` read with item().
std::vector<InputNeed> RecordedNeeds(const Program& program, NodeIndex node);

// Appends to `needs` the nnz of each sparse input of `node`, where the trace shows it.
void AddSparseEntries(const Program& program, NodeIndex node, std::vector<InputNeed>& needs);

}  // namespace et
