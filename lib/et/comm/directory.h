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

// A group's members, in the group's own order. A directory holds each list once, so two groups
// have the same members exactly when they point to the same GroupRanks.
class GroupRanks {
 public:
  explicit GroupRanks(Members members);

  const Members& members() const { return members_; }
  int size() const { return static_cast<int>(members_.size()); }
  int PositionOf(int rank) const;  // size() if it is no member.
  bool Has(int rank) const { return PositionOf(rank) < size(); }
  // Whether the members are distinct ranks of such a job.
  bool FitsIn(int world_size) const;
  std::int64_t Spread() const;  // From the lowest member to the highest.

 private:
  Members members_;
  std::vector<std::pair<int, int>> by_rank_;  // Each member and its position.
  bool are_distinct_ = true;
};

// What the ranks' tables and records together say about groups. Names are opaque, and one name
// may have different members on different ranks.
class GroupDirectory {
 public:
  // Reports tables that contradict each other. `ranks` may be a part of the job.
  GroupDirectory(std::span<const CallLog> ranks, int world_size, Findings& findings);

  const GroupRanks* Intern(const Members& members);
  // Of all groups together. A few bytes of a record can describe a large group.
  std::int64_t members_held() const { return members_held_; }

  int world_size() const { return world_->size(); }
  // Null if the table of `rank` has no sound group of this name.
  const GroupRanks* Declared(int rank, const std::string& name) const;

  // The group that `rank` names or describes in `call`; null if that takes inference.
  const GroupRanks* Resolve(int rank, const Collective& call, Findings& findings);

  // The groups that `rank` might have used where it names none.
  std::vector<const GroupRanks*> DeclaredGroupsOf(int rank) const;
  // The groups of `rank` if the job is cut into evenly spaced groups of `size`, or of any size.
  std::vector<const GroupRanks*> RegularGroupsOf(int rank, std::optional<int> size);

 private:
  // By members and not by address, so that every process derives the same groups.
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
  const GroupRanks* Spaced(const RecordedGroup& group);
  const GroupRanks* UsersOf(const RecordedGroup& group);
  void CheckUndeclaredName(int rank, const Collective& call, const GroupRanks& group_ranks,
                           Findings& findings) const;

  std::deque<GroupRanks> all_groups_;
  GroupRanksSet known_;
  std::int64_t members_held_ = 0;
  const GroupRanks* world_ = nullptr;
  std::vector<int> divisors_;  // Of the world size, rising.
  bool is_whole_job_;
  std::map<std::tuple<int, int, int>, const GroupRanks*> spaced_;   // By start, stride and size.
  std::map<int, std::map<std::string, const GroupRanks*>> tables_;  // By rank and name.
  std::map<std::string, GroupRanksSet> declared_;                   // By anyone, by name.
  std::map<int, std::vector<const GroupRanks*>> declared_with_;     // By anyone, by member.
  std::map<std::string, Members> users_;  // The ranks whose calls give each name.
  std::map<std::string, const GroupRanks*> user_groups_;
};

}  // namespace et
