#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/finding.h"
#include "et/comm/call_log.h"
#include "et/comm/given_groups.h"
#include "et/comm/routing.h"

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
  // Parallel to the CallLog and their collectives. Empty if a limit was passed.
  std::vector<std::vector<Assignment>> ranks;
  Findings findings;
  bool is_runnable = false;  // Every call has its partners, and nothing deadlocks.

  const std::vector<int>& MembersOf(const Assignment& call) const {
    return groups[call.group].members;
  }
};

// Finds each call's group and checks that the ranks agree and cannot deadlock. `ranks` holds
// every rank of the job, in order.
JobMatch MatchJob(std::span<const CallLog> ranks, const GivenGroups& given = {});

// The same for one rank of a larger job, as far as its own records go.
JobMatch MatchAlone(const CallLog& rank, int world_size, const GivenGroups& given = {});

// The disagreements among ranks whose files may be cut off. After the end of such a file, the
// rank may have issued anything.
Findings MatchAsFarAsRecorded(std::span<const CallLog> ranks, const std::vector<bool>& is_whole,
                              const GivenGroups& given);

// Adds the disagreements or the deadlock of calls whose groups `match` already has.
void CheckCalls(std::span<const CallLog> ranks, JobMatch& match);

}  // namespace et
