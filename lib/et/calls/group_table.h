#pragma once

#include <vector>

#include "et/base/finding.h"
#include "et/comm/collective.h"
#include "et/trace/trace.h"

namespace et {

// The groups in all of a trace's "## process_group:init ##" nodes, each once. Of a table that is
// cut off, the whole rows are kept.
std::vector<DeclaredGroup> ReadGroupTables(NodeSpan nodes, Findings& findings);

}  // namespace et
