#ifndef ET_RULES_NOTE_RULES_H_
#define ET_RULES_NOTE_RULES_H_

#include <optional>
#include <span>
#include <vector>

#include "et/base/finding.h"
#include "et/paths/job_paths.h"
#include "et/plan/plan.h"
#include "et/program/rank_notes.h"
#include "et/rules/rank_summary.h"

namespace et {

// The notes of `paths`, if they belong to `trace`. What is wrong with them goes to its findings.
RankNotes ReadRankNotes(const RankPaths& paths, Trace& trace);

// COMM-010.
void CheckBuffersInFlight(const Plan& plan, Findings& findings);

// Long stretches in which the job computed outside any operator. Those that are surely the model's
// work are findings of `certain`, and the others WORK-003.
Findings FindUnaccountedTime(const Plan& plan, Rule certain);

// For the traces of all ranks, in order. Empty unless each has its history.
std::vector<const CallHistory*> HistoriesOf(std::span<const RankSummary> ranks, int world_size);

// Says where in the code the ranks' disagreements are, and which rank is the odd one out.
Findings ExplainDisagreements(const Findings& findings, std::span<const CallHistory* const> ranks);

// A call that lacks a member would have stopped the job. So if all ranks exited and only their
// numbers of calls differ, their steps ended at different places, as in DDP's join().
std::optional<Finding> FindUnevenSteps(const Findings& findings,
                                       std::span<const CallHistory* const> ranks);

}  // namespace et

#endif  // ET_RULES_NOTE_RULES_H_
