#pragma once

#include <optional>
#include <span>
#include <vector>

#include "et/base/finding.h"
#include "et/comm/call_log.h"
#include "et/comm/given_groups.h"
#include "et/comm/routing.h"

namespace et {

// The group that one call runs on, and the calling rank's position in it.
struct Assignment {
  int group = 0;  // An index into JobMatch::groups.
  Membership membership;
  std::optional<int> peer;  // A rank within the group. Also set for a receive from any source.
  Source source = Source::kRecorded;
  std::optional<Reduction> reduction;  // Set if any member of the group recorded it.
};

struct JobMatch {
  int world_size = 1;
  std::vector<Group> groups;  // Every rank derives the same list, in the same order.
  // Each call's assignment, by log and then by call index. Empty if a limit was exceeded.
  std::vector<std::vector<Assignment>> ranks;
  Findings findings;
  bool is_runnable = false;  // Every call is matched on the other ranks, and nothing deadlocks.

  const std::vector<int>& MembersOf(const Assignment& call) const {
    return groups[call.group].members;
  }
};

// Finds each call's group and checks that the ranks agree and cannot deadlock. `ranks` holds
// every rank of the job, in order.
JobMatch MatchJob(std::span<const CallLog> ranks, const GivenGroups& given = {});

// Like MatchJob, for one rank of a larger job. Only that rank's own records are checked.
JobMatch MatchAlone(const CallLog& rank, int world_size, const GivenGroups& given = {});

// Finds mismatches among ranks whose traces may be truncated. Calls past the end of a truncated
// trace are not compared, since that rank may have issued anything there.
Findings MatchAsFarAsRecorded(std::span<const CallLog> ranks, const std::vector<bool>& is_whole,
                              const GivenGroups& given);

// Adds any mismatch or deadlock to `match`, which must already hold each call's group.
void CheckCalls(std::span<const CallLog> ranks, JobMatch& match);

}  // namespace et
