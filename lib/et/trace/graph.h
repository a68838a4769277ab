#pragma once

#include "et/trace/trace.h"

namespace et {

// Takes nodes in file order, sorts them by id and sets each `parent`. Whatever the file says, the
// result is a forest; what had to be cut to make it one goes to the trace's findings.
void LinkNodes(Trace& trace);

}  // namespace et
