#ifndef ET_MATCH_JOB_MATCH_H_
#define ET_MATCH_JOB_MATCH_H_

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/finding.h"
#include "et/comm/collective.h"
#include "et/comm/routing.h"
#include "et/match/given_groups.h"

namespace et {

enum class GroupSource : std::uint8_t {
  kRecorded,
  kGiven,      // By the user.
  kInferred,   // No other membership fits.
  kAmbiguous,  // One of several that fit.
};

std::string_view ToString(GroupSource source);

struct Group {
  std::vector<int> members;  // Global ranks, in the group's own order.
  std::string name;          // Set only where it tells apart groups with the same members.
};

// Where one call takes place.
struct Assignment {
  int group = 0;  // Into JobMatch::groups.
  Seat seat;
  std::optional<int> peer;  // Within the group. Set for a receive from any source too.
  GroupSource source = GroupSource::kRecorded;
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
