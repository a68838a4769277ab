#ifndef ET_MATCH_JOB_MATCH_H_
#define ET_MATCH_JOB_MATCH_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/finding.h"
#include "et/match/given_groups.h"
#include "et/program/rank_comms.h"
#include "et/program/routing.h"

namespace et {

// Where one call takes place.
struct Assignment {
  int group = 0;  // Into JobMatch::groups.
  Membership membership;
  std::optional<int> peer;  // Within the group. Set for a receive from any source too.
  Source source = Source::kRecorded;
  std::optional<Reduction> reduction;  // As any member recorded it.
};

struct JobMatch {
  int world_size = 1;
  std::vector<Group> groups;  // Every rank derives the same list, in the same order.
  // Parallel to the RankComms and their collectives. Empty if a limit was passed.
  std::vector<std::vector<Assignment>> ranks;
  Findings findings;
  bool is_runnable = false;  // Every call has its partners, and nothing deadlocks.

  const std::vector<int>& MembersOf(const Assignment& call) const {
    return groups[call.group].members;
  }
};

// Finds each call's group and checks that the ranks agree and cannot deadlock. `ranks` holds
// every rank of the job, in order.
JobMatch MatchJob(std::span<const RankComms> ranks, const GivenGroups& given = {});

// The same for one rank of a larger job, as far as its own records go.
JobMatch MatchAlone(const RankComms& rank, int world_size, const GivenGroups& given = {});

}  // namespace et

#endif  // ET_MATCH_JOB_MATCH_H_
