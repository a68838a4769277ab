#include "et/match/directory.h"

#include <fmt/format.h>

#include <algorithm>
#include <numeric>

#include "et/base/text.h"

namespace et {
namespace {

bool Has(const Members& members, int rank) {
  return std::ranges::find(members, rank) != members.end();
}

}  // namespace

GroupDirectory::GroupDirectory(std::span<const RankComms> ranks, int world_size, Findings& findings)
    : world_(world_size), is_whole_job_(std::ssize(ranks) == world_size) {
  std::iota(world_.begin(), world_.end(), 0);
  for (const RankComms& rank : ranks) {
    for (const DeclaredGroup& group : rank.groups) {
      const Members& members = group.members.empty() ? world_ : group.members;
      const std::set<int> distinct(group.members.begin(), group.members.end());
      const bool is_possible =
          distinct.size() == group.members.size() &&
          (distinct.empty() || (*distinct.begin() >= 0 && *distinct.rbegin() < world_size));
      if (is_possible && Has(members, rank.rank) &&
          (group.size == 0 || group.size == std::ssize(members))) {
        tables_[rank.rank][group.name] = &*declared_[group.name].insert(members).first;
        continue;
      }
      findings.Add({.rule = Rule::kGroupMembership,
                    .place = {.rank = rank.rank},
                    .message = fmt::format(
                        "its table gives group \"{}\" size {} and members {}, which "
                        "cannot be for rank {} of {}",
                        group.name, group.size, FormatList(members), rank.rank, world_size)});
    }
    for (const Collective& call : rank.collectives) {
      if (call.group.name.empty()) continue;
      Members& users = users_[call.group.name];
      if (users.empty() || users.back() != rank.rank) users.push_back(rank.rank);
    }
  }
  CheckTables(findings);
}

// Groups that share a name share no member, unless someone's table is wrong.
void GroupDirectory::CheckTables(Findings& findings) const {
  for (const auto& [name, versions] : declared_) {
    for (const Members& members : versions) {
      std::vector<Place> agreeing;
      std::vector<Place> differing;
      const Members* other = nullptr;
      for (const int member : members) {
        const Members* const own = Declared(member, name);
        if (own != nullptr && own != &members) other = own;
        if (own != nullptr) (own == &members ? agreeing : differing).push_back({.rank = member});
      }
      if (other == nullptr || agreeing.empty()) continue;
      Finding finding{
          .rule = Rule::kGroupTablesDisagree,
          .message = fmt::format("group \"{}\" is {} on rank {} but {} on rank {}", name,
                                 FormatList(members), agreeing[0].rank.value_or(0),
                                 FormatList(*other), differing.back().rank.value_or(0)),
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

const Members* GroupDirectory::Declared(int rank, const std::string& name) const {
  const auto table = tables_.find(rank);
  if (table == tables_.end() || name.empty()) return nullptr;
  const auto row = table->second.find(name);
  return row == table->second.end() ? nullptr : row->second;
}

std::optional<Members> GroupDirectory::Spaced(const RecordedGroup& group) const {
  if (!group.start || !group.stride || !group.size || *group.size < 1) return std::nullopt;
  if (*group.start + (std::int64_t{*group.size - 1} * *group.stride) >= std::ssize(world_)) {
    return Members();
  }
  Members members(*group.size);
  for (int i = 0; i < *group.size; ++i) members[i] = *group.start + (i * *group.stride);
  return members;
}

std::optional<Members> GroupDirectory::Resolve(int rank, const Collective& call,
                                               Findings& findings) const {
  const RecordedGroup& group = call.group;
  std::optional<Members> spaced = Spaced(group);
  if (const Members* const declared = Declared(rank, group.name)) {
    if (spaced && *spaced != *declared) {
      findings.Add({.rule = Rule::kGroupMembership,
                    .place = {rank, call.node},
                    .message = fmt::format(
                        "{}: the record gives start {}, stride {} and size {}, but the "
                        "table has {} for group \"{}\"",
                        ToString(call.kind), group.start.value_or(0), group.stride.value_or(0),
                        group.size.value_or(0), FormatList(*declared), group.name)});
    }
    return *declared;
  }
  if (const auto versions = declared_.find(group.name);
      versions != declared_.end() && !spaced && !group.name.empty()) {
    const auto own = std::ranges::find_if(
        versions->second, [&](const Members& members) { return Has(members, rank); });
    if (own != versions->second.end()) return *own;
  }
  if (!spaced && (group.is_default || group.name == "0" || group.size == std::ssize(world_))) {
    spaced = world_;
  }
  if (!spaced && group.size == 1) spaced = Members{rank};
  if (!spaced && !group.name.empty() && is_whole_job_) {
    const Members& users = users_.at(group.name);
    if (users.size() == 1 ||
        group.size.value_or(static_cast<int>(users.size())) == std::ssize(users)) {
      spaced = users;
    }
  }
  if (spaced) CheckUndeclaredName(rank, call, *spaced, findings);
  return spaced;
}

// A group made after the recording began is in no table, but all its members name it.
void GroupDirectory::CheckUndeclaredName(int rank, const Collective& call, const Members& members,
                                         Findings& findings) const {
  const std::string& name = call.group.name;
  if (name.empty() || !is_whole_job_ || !tables_.contains(rank) || declared_.contains(name)) return;
  const bool is_alone = members.size() == 1 && (call.group.size == 1 || world_.size() == 1);
  if (users_.at(name).size() > 1 || is_alone) return;
  findings.Add({.rule = Rule::kUndeclaredGroup,
                .place = {rank, call.node},
                .message = fmt::format(
                    "{} uses group \"{}\", which no table declares and no other rank uses",
                    ToString(call.kind), name)});
}

std::vector<Members> GroupDirectory::DeclaredGroupsOf(int rank) const {
  std::set<Members> groups = {world_};
  for (const auto& [name, versions] : declared_) {
    for (const Members& members : versions) {
      if (Has(members, rank)) groups.insert(members);
    }
  }
  return {groups.begin(), groups.end()};
}

std::vector<Members> GroupDirectory::RegularGroupsOf(int rank, std::optional<int> size) const {
  const auto world_size = static_cast<int>(world_.size());
  std::vector<Members> groups;
  for (int count = std::max(size.value_or(2), 2);
       count <= std::min(size.value_or(world_size), world_size); ++count) {
    for (int stride = 1; world_size % count == 0 && stride * count <= world_size; ++stride) {
      if (world_size % (stride * count) != 0) continue;
      const int start = rank - (rank / stride % count * stride);
      groups.push_back(
          Spaced({.size = count, .start = start, .stride = stride}).value_or(Members()));
    }
  }
  return groups;
}

}  // namespace et
