#pragma once

#include <span>

#include "et/comm/candidates.h"
#include "et/comm/job_match.h"

namespace et {

// Chooses among the candidates, in bounded time, so that all ranks agree and none deadlocks, and
// marks each choice inferred or ambiguous. Returns false, with a finding, if no choice does.
bool InferGroups(std::span<const CallLog> ranks, const Candidates& candidates, JobMatch& match);

}  // namespace et
