#ifndef ET_PROGRAM_GROUP_TABLE_H_
#define ET_PROGRAM_GROUP_TABLE_H_

#include <vector>

#include "et/base/finding.h"
#include "et/program/collective.h"
#include "et/trace/trace.h"

namespace et {

// The groups in all of a trace's "## process_group:init ##" nodes, each once. Of a table that is
// cut off, the whole rows are kept.
std::vector<DeclaredGroup> ReadGroupTables(const Trace& trace, Findings& findings);

}  // namespace et

#endif  // ET_PROGRAM_GROUP_TABLE_H_
