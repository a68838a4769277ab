#ifndef ET_MATCH_HANGS_H_
#define ET_MATCH_HANGS_H_

#include <span>
#include <vector>

#include "et/base/finding.h"
#include "et/match/given_groups.h"
#include "et/match/job_match.h"
#include "et/program/rank_comms.h"

namespace et {

// Where several findings have just one rank in common, puts those without a place at that rank.
void NameCommonRank(Findings& findings);

// Reports ranks that were left waiting in calls that cannot have ended, and names the rank that
// they wait for where that can be told.
void CheckForHang(std::span<const RankComms> ranks, JobMatch& match);

// The disagreements within what the files hold. Calls after the end of one that is not whole may
// be anything.
Findings MatchAsFarAsRecorded(std::span<const RankComms> ranks, const std::vector<bool>& is_whole,
                              const GivenGroups& given);

}  // namespace et

#endif  // ET_MATCH_HANGS_H_
