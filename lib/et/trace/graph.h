#pragma once

#include "et/trace/trace.h"

namespace et {

// Sorts the nodes, which must be in file order, by id and sets each `parent`. The result is always
// a forest. Missing parents and the cycles that had to be broken are added to the trace's findings.
void LinkNodes(Trace& trace);

}  // namespace et
