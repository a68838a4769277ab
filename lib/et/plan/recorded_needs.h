#pragma once

#include "et/program/program.h"

namespace et {

// What the recording shows of the inputs of `node`: the data and ranges that were saved by it or by
// an operator around or inside it, and the elements that it read one by one.
std::vector<InputNeed> RecordedNeeds(const Program& program, NodeIndex node);

// The part of that which gives the number of entries of a sparse input.
void AddSparseEntries(const Program& program, NodeIndex node, std::vector<InputNeed>& needs);

}  // namespace et
