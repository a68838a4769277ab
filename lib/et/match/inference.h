#ifndef ET_MATCH_INFERENCE_H_
#define ET_MATCH_INFERENCE_H_

#include <span>

#include "et/match/candidates.h"
#include "et/match/job_match.h"

namespace et {

// Chooses among the candidates, in bounded time, so that all ranks agree and none deadlocks, and
// marks each choice inferred or ambiguous. Returns false, with a finding, if no choice does.
bool InferGroups(std::span<const RankComms> ranks, const Candidates& candidates, JobMatch& match);

}  // namespace et

#endif  // ET_MATCH_INFERENCE_H_
