#pragma once

#include "et/program/program.h"

namespace et {

// What the recording shows of the values of `node`'s inputs: the data and ranges saved for it or
// for an operator around or inside it, and the elements that it read with item().
std::vector<InputNeed> RecordedNeeds(const Program& program, NodeIndex node);

// Appends the number of entries of each sparse input, where the trace shows it.
void AddSparseEntries(const Program& program, NodeIndex node, std::vector<InputNeed>& needs);

}  // namespace et
