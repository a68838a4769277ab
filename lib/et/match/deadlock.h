#ifndef ET_MATCH_DEADLOCK_H_
#define ET_MATCH_DEADLOCK_H_

#include <span>

#include "et/base/finding.h"
#include "et/match/sequences.h"

namespace et {

// Plays the ranks' calls and waits on a model in which a call completes only once every participant
// of its sequence has issued it; nothing is buffered. Reports a cycle if they get stuck: the
// shortest, unless the job is large. The sequences must agree.
void CheckForDeadlock(std::span<const RankComms> ranks, std::span<const Sequence> sequences,
                      Findings& findings);

}  // namespace et

#endif  // ET_MATCH_DEADLOCK_H_
