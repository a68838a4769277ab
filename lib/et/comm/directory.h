#pragma once

#include <cstdint>
#include <deque>
#include <map>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <tuple>
#include <utility>
#include <vector>

#include "et/base/finding.h"
#include "et/comm/call_log.h"

namespace et {

using Members = std::vector<int>;

// A group's members, ordered by their rank within the group. A GroupDirectory stores each list
// once, so two groups have the same members exactly when their GroupRanks pointers are equal.
class GroupRanks {
 public:
  explicit GroupRanks(Members members);

  const Members& members() const { return members_; }
  int size() const { return static_cast<int>(members_.size()); }
  int PositionOf(int rank) const;  // Returns size() if `rank` is not a member.
  bool Has(int rank) const { return PositionOf(rank) < size(); }
  // Whether the group is not empty and its members are distinct ranks in [0, world_size).
  bool FitsIn(int world_size) const;
  std::int64_t Spread() const;  // The highest member minus the lowest.

 private:
  Members members_;
  std::vector<std::pair<int, int>> by_rank_;  // Sorted (global rank, rank in the group) pairs.
  bool are_distinct_ = true;
};

// Looks up a group's members, using the ranks' process group tables and calls. Group names are
// arbitrary strings, and one name may have different members on different ranks.
class GroupDirectory {
 public:
  // Reports group tables that contradict each other. `ranks` may be only some of the job's ranks.
  GroupDirectory(std::span<const CallLog> ranks, int world_size, Findings& findings);

  const GroupRanks* Intern(const Members& members);
  // The member count of all stored groups. Callers limit it, as a few bytes can name a huge group.
  std::int64_t members_held() const { return members_held_; }

  int world_size() const { return world_->size(); }
  // Null if the table of `rank` has no valid group of this name.
  const GroupRanks* Declared(int rank, const std::string& name) const;

  // The group that `rank` names or describes in `call`. Null if the group must be inferred.
  const GroupRanks* Resolve(int rank, const Collective& call, Findings& findings);

  // The world group, plus every group that contains `rank` and appears in any rank's table.
  std::vector<const GroupRanks*> DeclaredGroupsOf(int rank) const;
  // All groups of `size` (or any size) with `rank` that a split into evenly spaced groups can give.
  std::vector<const GroupRanks*> RegularGroupsOf(int rank, std::optional<int> size);

 private:
  // Orders by members and not by address, so that every process derives the same groups.
  struct ByMembers {
    using is_transparent = void;
    bool operator()(const GroupRanks* a, const GroupRanks* b) const {
      return a != b && a->members() < b->members();
    }
    bool operator()(const GroupRanks* a, const Members& b) const { return a->members() < b; }
    bool operator()(const Members& a, const GroupRanks* b) const { return a < b->members(); }
  };
  using GroupRanksSet = std::set<const GroupRanks*, ByMembers>;

  void Declare(int rank, const DeclaredGroup& group, Findings& findings);
  void CheckTables(Findings& findings) const;
  const GroupRanks* EvenlySpaced(const RecordedGroup& group);
  const GroupRanks* UsersOf(const RecordedGroup& group);
  void CheckUndeclaredName(int rank, const Collective& call, const GroupRanks& group_ranks,
                           Findings& findings) const;

  std::deque<GroupRanks> all_groups_;
  GroupRanksSet known_;
  std::int64_t members_held_ = 0;
  const GroupRanks* world_ = nullptr;
  std::vector<int> divisors_;  // The world size's divisors, ascending.
  bool is_whole_job_;
  std::map<std::tuple<int, int, int>, const GroupRanks*> spaced_;   // By start, stride and size.
  std::map<int, std::map<std::string, const GroupRanks*>> tables_;  // By rank and name.
  std::map<std::string, GroupRanksSet> declared_;                   // From all tables, by name.
  std::map<int, std::vector<const GroupRanks*>> declared_with_;     // From all tables, by member.
  std::map<std::string, Members> users_;  // The ranks whose calls use each group name.
  std::map<std::string, const GroupRanks*> user_groups_;
};

}  // namespace et
