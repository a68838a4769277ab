#include "et/comm/directory.h"

#include <fmt/format.h>

#include <algorithm>

#include "et/base/text.h"

namespace et {

GroupRanks::GroupRanks(Members members) : members_(std::move(members)) {
  by_rank_.reserve(members_.size());
  for (int position = 0; position < size(); ++position) {
    by_rank_.emplace_back(members_[position], position);
  }
  std::ranges::sort(by_rank_);
  are_distinct_ =
      std::ranges::adjacent_find(by_rank_, {}, &std::pair<int, int>::first) == by_rank_.end();
}

int GroupRanks::PositionOf(int rank) const {
  const auto found = std::ranges::lower_bound(by_rank_, std::pair(rank, 0));
  return found != by_rank_.end() && found->first == rank ? found->second : size();
}

bool GroupRanks::FitsIn(int world_size) const {
  return are_distinct_ && !by_rank_.empty() && by_rank_.front().first >= 0 &&
         by_rank_.back().first < world_size;
}

std::int64_t GroupRanks::Spread() const {
  return by_rank_.empty() ? 0 : std::int64_t{by_rank_.back().first} - by_rank_.front().first;
}

GroupDirectory::GroupDirectory(std::span<const CallLog> ranks, int world_size, Findings& findings)
    : is_whole_job_(std::ssize(ranks) == world_size) {
  Members world;
  for (int rank = 0; rank < world_size; ++rank) {
    world.push_back(rank);
    if (world_size % (rank + 1) == 0) divisors_.push_back(rank + 1);
  }
  world_ = Intern(world);
  for (const CallLog& rank : ranks) {
    for (const DeclaredGroup& group : rank.groups) Declare(rank.rank, group, findings);
    for (const Collective& call : rank.collectives.forms()) {
      if (call.group.name.empty()) continue;
      Members& users = users_[call.group.name];
      if (users.empty() || users.back() != rank.rank) users.push_back(rank.rank);
    }
  }
  GroupRanksSet declared;
  for (const auto& [name, versions] : declared_) {
    declared.insert(versions.begin(), versions.end());
  }
  declared.erase(world_);
  for (const GroupRanks* group_ranks : declared) {
    for (const int member : group_ranks->members()) declared_with_[member].push_back(group_ranks);
  }
  CheckTables(findings);
}

const GroupRanks* GroupDirectory::Intern(const Members& members) {
  if (const auto found = known_.find(members); found != known_.end()) return *found;
  members_held_ += std::ssize(members);
  return *known_.insert(&all_groups_.emplace_back(members)).first;
}

void GroupDirectory::Declare(int rank, const DeclaredGroup& group, Findings& findings) {
  const GroupRanks* const group_ranks = group.members.empty() ? world_ : Intern(group.members);
  if (group_ranks->FitsIn(world_->size()) && group_ranks->Has(rank) &&
      (group.size == 0 || group.size == group_ranks->size())) {
    declared_[group.name].insert(group_ranks);
    tables_[rank][group.name] = group_ranks;
    return;
  }
  findings.Add({.rule = Rule::kGroupMembership,
                .place = {.rank = rank},
                .message = fmt::format("its table gives group \"{}\" size {} and members {}, which "
                                       "cannot be for rank {} of {}",
                                       group.name, group.size, FormatList(group_ranks->members()),
                                       rank, world_->size())});
}

// Reports different groups that share a name and a member, which means that some table is wrong.
void GroupDirectory::CheckTables(Findings& findings) const {
  for (const auto& [name, versions] : declared_) {
    if (versions.size() == 1) continue;
    for (const GroupRanks* group_ranks : versions) {
      std::vector<Place> agreeing;
      std::vector<Place> differing;
      const GroupRanks* other = nullptr;
      const auto ask = [&](int member) {
        const GroupRanks* const own = Declared(member, name);
        if (own != nullptr && own != group_ranks) other = own;
        if (own != nullptr) (own == group_ranks ? agreeing : differing).push_back({.rank = member});
      };
      if (group_ranks == world_) {  // Visit only the tables read; the world may be far larger.
        for (const auto& [rank, table] : tables_) ask(rank);
      } else {
        std::ranges::for_each(group_ranks->members(), ask);
      }
      if (other == nullptr || agreeing.empty()) continue;
      Finding finding{
          .rule = Rule::kGroupTablesDisagree,
          .message = fmt::format("group \"{}\" is {} on rank {} but {} on rank {}", name,
                                 FormatList(group_ranks->members()), agreeing[0].rank.value_or(0),
                                 FormatList(other->members()), differing.back().rank.value_or(0)),
          .involves = agreeing,
          .subject = name};
      finding.involves.insert(finding.involves.end(), differing.begin(), differing.end());
      if (agreeing.size() + differing.size() > 2) {
        if (agreeing.size() == 1) finding.place = agreeing[0];
        if (differing.size() == 1) finding.place = differing[0];
      }
      findings.Add(std::move(finding));
    }
  }
}

const GroupRanks* GroupDirectory::Declared(int rank, const std::string& name) const {
  const auto table = tables_.find(rank);
  if (table == tables_.end() || name.empty()) return nullptr;
  const auto row = table->second.find(name);
  return row == table->second.end() ? nullptr : row->second;
}

// Returns null if start, stride or size is missing, and an empty group if it passes the last rank.
const GroupRanks* GroupDirectory::EvenlySpaced(const RecordedGroup& group) {
  if (!group.start || !group.stride || !group.size || *group.size < 1) return nullptr;
  if (*group.start + (std::int64_t{*group.size - 1} * *group.stride) >= world_->size()) {
    return Intern({});
  }
  const GroupRanks*& group_ranks = spaced_[{*group.start, *group.stride, *group.size}];
  if (group_ranks == nullptr) {
    Members members(*group.size);
    for (int i = 0; i < *group.size; ++i) members[i] = *group.start + (i * *group.stride);
    group_ranks = Intern(members);
  }
  return group_ranks;
}

// The ranks whose calls use this group's name, if they can be the whole group. Otherwise null.
const GroupRanks* GroupDirectory::UsersOf(const RecordedGroup& group) {
  if (group.name.empty() || !is_whole_job_) return nullptr;
  const GroupRanks*& users = user_groups_[group.name];
  if (users == nullptr) users = Intern(users_.at(group.name));
  const bool fits = users->size() == 1 || group.size.value_or(users->size()) == users->size();
  return fits ? users : nullptr;
}

const GroupRanks* GroupDirectory::Resolve(int rank, const Collective& call, Findings& findings) {
  const RecordedGroup& group = call.group;
  const GroupRanks* group_ranks = EvenlySpaced(group);
  if (const GroupRanks* const declared = Declared(rank, group.name)) {
    if (group_ranks != nullptr && group_ranks != declared) {
      findings.Add({.rule = Rule::kGroupMembership,
                    .place = {rank, call.node},
                    .message = fmt::format(
                        "{}: the record gives start {}, stride {} and size {}, but the "
                        "table has {} for group \"{}\"",
                        ToString(call.kind), group.start.value_or(0), group.stride.value_or(0),
                        group.size.value_or(0), FormatList(declared->members()), group.name)});
    }
    return declared;
  }
  if (const auto versions = declared_.find(group.name);
      versions != declared_.end() && group_ranks == nullptr && !group.name.empty()) {
    for (const GroupRanks* version : versions->second) {
      if (version->Has(rank)) return version;
    }
  }
  if (group_ranks == nullptr &&
      (group.is_default || group.name == "0" || group.size == world_->size())) {
    group_ranks = world_;
  }
  if (group_ranks == nullptr) group_ranks = group.size == 1 ? Intern({rank}) : UsersOf(group);
  if (group_ranks != nullptr) CheckUndeclaredName(rank, call, *group_ranks, findings);
  return group_ranks;
}

// Reports a group name that no table declares and only one rank uses. A group created after
// recording began is in no table either, but all of its members use its name.
void GroupDirectory::CheckUndeclaredName(int rank, const Collective& call,
                                         const GroupRanks& group_ranks, Findings& findings) const {
  const std::string& name = call.group.name;
  if (name.empty() || !is_whole_job_ || !tables_.contains(rank) || declared_.contains(name)) {
    return;
  }
  const bool is_alone = group_ranks.size() == 1 && (call.group.size == 1 || world_->size() == 1);
  if (users_.at(name).size() > 1 || is_alone) return;
  findings.Add({.rule = Rule::kUndeclaredGroup,
                .place = {rank, call.node},
                .message = fmt::format(
                    "{} uses group \"{}\", which no table declares and no other rank uses",
                    ToString(call.kind), name)});
}

std::vector<const GroupRanks*> GroupDirectory::DeclaredGroupsOf(int rank) const {
  const auto found = declared_with_.find(rank);
  if (found == declared_with_.end()) return {world_};
  std::vector<const GroupRanks*> groups = found->second;
  groups.insert(std::ranges::lower_bound(groups, world_, ByMembers()), world_);
  return groups;
}

std::vector<const GroupRanks*> GroupDirectory::RegularGroupsOf(int rank, std::optional<int> size) {
  std::vector<const GroupRanks*> groups;
  for (const int count : divisors_) {
    if (count < 2 || size.value_or(count) != count) continue;
    for (const int stride : divisors_) {
      if (world_->size() / count % stride != 0) continue;
      const int start = rank - (rank / stride % count * stride);
      groups.push_back(EvenlySpaced({.size = count, .start = start, .stride = stride}));
    }
  }
  return groups;
}

}  // namespace et
