#ifndef ET_MATCH_HANGS_AHEAD_H_
#define ET_MATCH_HANGS_AHEAD_H_

#include <optional>
#include <span>

#include "et/base/finding.h"
#include "et/program/call_history.h"

namespace et {

// Where the ranks of a dry run would hang if they ran together. `ranks` has all of the job's.
std::optional<Finding> FindHangAhead(std::span<const CallHistory* const> ranks);

}  // namespace et

#endif  // ET_MATCH_HANGS_AHEAD_H_
