#include "et/comm/unrecorded_ranks.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <iterator>
#include <tuple>
#include <utility>

#include "et/base/numbers.h"
#include "et/comm/exchanges.h"

namespace et {
namespace {

// A group's members, and a counter that distinguishes a rank's groups that have the same members.
using GroupKey = std::pair<std::vector<int>, int>;

// Fixes a copied call's sizes: in a rooted or uneven collective they depend on the rank's position.
void FitToPosition(Collective& call, Membership membership) {
  const CollectiveInfo& info = Describe(call.kind);
  const auto fit = [&](Route route, std::vector<std::int64_t>& each,
                       const std::vector<std::int64_t>& own) {
    if (route.members != Route::Members::kAllOnRoot || route.part == Route::Part::kWhole) return;
    each.assign(call.root == membership.position ? membership.group_size : 0, Sum(own));
  };
  fit(info.inputs, call.in_numel, call.out_numel);
  fit(info.outputs, call.out_numel, call.in_numel);
  if (IsAllToAll(call.kind)) return;
  if (info.outputs.part == Route::Part::kTensor) {
    call.in_numel = {call.out_numel[membership.position]};
  }
  if (info.inputs.part == Route::Part::kTensor && !call.root) {
    call.out_numel = {call.in_numel[membership.position]};
  }
}

class JobFiller {
 public:
  JobFiller(std::span<const CallLog> recorded, int world_size)
      : recorded_(recorded), grid_(world_size), match_{.world_size = world_size} {
    match_.ranks.resize(world_size);
    job_.ranks.resize(world_size, {.is_left_out = true});
  }

  FilledJob Fill(const GivenGroups& given) && {
    bool are_groups_known = true;
    for (const CallLog& rank : recorded_) are_groups_known &= AddRecorded(rank, given);
    if (!are_groups_known || job_.findings.Has(Severity::kError)) return std::move(job_);
    CheckCalls(job_.ranks, match_);
    job_.findings.Merge(match_.findings);
    if (job_.findings.Has(Severity::kError)) return std::move(job_);
    FindAxes();
    for (int rank = 0; rank < match_.world_size; ++rank) {
      const CallLog& original = recorded_[job_.copied_from.emplace_back(FindRankToCopy(rank))];
      if (original.rank != rank) AddCopy(rank, original);
    }
    const Exchanges exchanges(job_.ranks, match_);
    for (const Sequence& sequence : exchanges.sequences()) FitAllToAlls(sequence);
    if (JobMatch whole = MatchJob(job_.ranks); whole.is_runnable) job_.match = std::move(whole);
    return std::move(job_);
  }

 private:
  bool IsRecorded(int rank) const {
    return std::ranges::binary_search(recorded_, rank, {}, &CallLog::rank);
  }

  int GroupOf(const std::vector<int>& members, const std::string& name) {
    const auto [entry, is_new] = groups_.try_emplace({members, name}, match_.groups.size());
    if (is_new) match_.groups.push_back({members, name});
    return entry->second;
  }

  bool AddRecorded(const CallLog& rank, const GivenGroups& given) {
    const JobMatch alone = MatchAlone(rank, match_.world_size, given);
    job_.findings.Merge(alone.findings);
    if (!alone.is_runnable) return false;
    job_.ranks[rank.rank] = rank;
    std::map<int, int> numbers;
    std::map<std::vector<int>, int> groups_with_members;
    for (Assignment assignment : alone.ranks.front()) {
      if (assignment.source == Source::kAmbiguous) return false;
      const auto [entry, is_new] = numbers.try_emplace(assignment.group);
      if (is_new) {
        const std::vector<int>& members = alone.MembersOf(assignment);
        const std::string& name =
            rank.collectives.FormOf(match_.ranks[rank.rank].size()).group.name;
        entry->second = GroupOf(members, name);
        const int ordinal = ordinals_[{rank.rank, entry->second}] = groups_with_members[members]++;
        names_.try_emplace({members, ordinal}, name);
      }
      assignment.group = entry->second;
      match_.ranks[rank.rank].push_back(assignment);
    }
    return true;
  }

  void FindAxes() {
    for (const Group& group : match_.groups) grid_.AddGroup(group.members);
    std::set<std::pair<int, int>> peers;
    for (const CallLog& rank : recorded_) {
      std::set<int> positions;
      for (const Assignment& call : match_.ranks[rank.rank]) {
        if (!call.peer) continue;
        peers.emplace(rank.rank, match_.MembersOf(call)[*call.peer]);
        positions.insert(*call.peer);
      }
      peer_counts_[rank.rank] = static_cast<int>(positions.size());
    }
    for (const auto& [rank, peer] : peers) grid_.AddStride(std::abs(peer - rank));
    for (const auto& [rank, peer] : peers) transfer_axes_.merge(grid_.AxesBetween(rank, peer));
  }

  std::size_t FindRankToCopy(int rank) const {
    const auto distance = [&](const CallLog& other) {
      const std::set<int> axes = grid_.AxesBetween(rank, other.rank);
      const auto is_stage = [&](int axis) { return transfer_axes_.contains(axis); };
      // Avoid copying rank 0 and the ends of a pipeline, which often do more than other ranks.
      return std::tuple(other.rank != rank, std::ranges::any_of(axes, is_stage), other.rank == 0,
                        -peer_counts_.at(other.rank), axes.size(), std::abs(other.rank - rank));
    };
    return std::ranges::min_element(recorded_, {}, distance) - recorded_.begin();
  }

  void AddCopy(int rank, const CallLog& like) {
    UnpackedLog own{.rank = rank, .collectives = like.collectives.ToVector()};
    std::map<int, Assignment> moved;  // By the recorded rank's group.
    for (std::size_t i = 0; i < own.collectives.size(); ++i) {
      const Assignment& theirs = match_.ranks[like.rank][i];
      const auto [entry, is_new] = moved.try_emplace(theirs.group, theirs);
      if (is_new) entry->second = MoveGroup(like, theirs, own);
      Assignment& assignment = match_.ranks[rank].emplace_back(entry->second);
      const auto [position, size] = assignment.membership;
      Collective& call = own.collectives[i];
      call.group = {.name = match_.groups[assignment.group].name};
      if (theirs.peer) {
        call.peer = (*theirs.peer - theirs.membership.position + position + size) % size;
      }
      assignment.peer = call.peer;
      FitToPosition(call, assignment.membership);
    }
    job_.ranks[rank] = own.Pack();
  }

  Assignment MoveGroup(const CallLog& like, const Assignment& theirs, UnpackedLog& own) {
    const Group group = match_.groups[theirs.group];
    const bool is_shared = std::ranges::count(group.members, own.rank) > 0;
    std::vector<int> members =
        is_shared ? group.members : grid_.Move(group.members, like.rank, own.rank);
    const std::string name =
        is_shared ? group.name
                  : names_
                        .try_emplace({members, ordinals_.at({like.rank, theirs.group})},
                                     fmt::format("like {}", names_.size()))
                        .first->second;
    const auto size = static_cast<int>(members.size());
    const Assignment assignment{
        GroupOf(members, name),
        {static_cast<int>(std::ranges::find(members, own.rank) - members.begin()), size}};
    const auto declared = std::ranges::find(like.groups, group.name, &DeclaredGroup::name);
    DeclaredGroup& row =
        own.groups.emplace_back(declared != like.groups.end() ? *declared : DeclaredGroup());
    if (size == match_.world_size && std::ranges::is_sorted(members)) members.clear();
    row = {name, 0, std::move(members), size, row.description, row.uses_gloo};
    return assignment;
  }

  // Makes the all-to-all sizes of copied ranks consistent. Sizes that a recorded rank sends or
  // expects are kept. Between two copied ranks, the sender's size is used.
  void FitAllToAlls(const Sequence& sequence) {
    const auto size = static_cast<int>(sequence.ranks.size());
    const std::size_t turns = std::ranges::min(sequence.calls, {}, &std::vector<int>::size).size();
    std::map<int, std::vector<Collective>> changed;  // By rank.
    for (std::size_t turn = 0; turn < turns; ++turn) {
      std::vector<const Collective*> calls(size);
      for (int i = 0; i < size; ++i) {
        calls[i] = &job_.ranks[sequence.ranks[i]].collectives.FormOf(sequence.calls[i][turn]);
      }
      const auto is_uneven = [](const Collective* call) {
        return call->kind == CollectiveKind::kAllToAll || !call->in_splits.empty() ||
               !call->out_splits.empty();
      };
      if (!std::ranges::all_of(calls, IsAllToAll, &Collective::kind) ||
          std::ranges::none_of(calls, is_uneven)) {
        continue;
      }
      std::vector sent(size, std::vector<std::int64_t>(size));
      std::vector received = sent;
      for (int from = 0; from < size; ++from) {
        for (int to = 0; to < size; ++to) {
          sent[from][to] = received[to][from] = IsRecorded(sequence.ranks[to])
                                                    ? AllToAllReceived(*calls[to], size, from)
                                                    : AllToAllSent(*calls[from], size, to);
        }
      }
      for (int i = 0; i < size; ++i) {
        if (IsRecorded(sequence.ranks[i])) continue;
        std::vector<Collective>& own = changed[sequence.ranks[i]];
        if (own.empty()) own = job_.ranks[sequence.ranks[i]].collectives.ToVector();
        Collective& call = own[sequence.calls[i][turn]];
        call.in_numel = sent[i];
        call.out_numel = received[i];
        SetSplitsFromLists(call);
      }
    }
    for (const auto& [rank, calls] : changed) job_.ranks[rank].collectives = calls;
  }

  std::span<const CallLog> recorded_;
  RankGrid grid_;
  JobMatch match_;  // Working assignments. job_.match is computed anew from the finished logs.
  FilledJob job_;
  std::map<std::pair<std::vector<int>, std::string>, int> groups_;
  std::map<std::pair<int, int>, int> ordinals_;  // By recorded rank and group.
  std::map<GroupKey, std::string> names_;
  std::set<int> transfer_axes_;
  std::map<int, int> peer_counts_;  // How many peers each recorded rank sends to or receives from.
};

}  // namespace

void RankGrid::AddStride(int stride) {
  const auto above = strides_.upper_bound(stride);
  if (stride < 1 || above == strides_.end()) return;
  if (*above % stride == 0 && stride % *std::prev(above) == 0) strides_.insert(stride);
}

// A group may span several axes. Each pass finds the innermost axis that is left, and removes it.
void RankGrid::AddGroup(std::vector<int> members) {
  std::ranges::sort(members);
  while (members.size() > 1) {
    const int stride = members[1] - members[0];
    std::size_t run = 2;
    while (run < members.size() && members[run] - members[run - 1] == stride) ++run;
    AddStride(stride);
    AddStride(stride * static_cast<int>(run));
    std::vector<int> firsts;
    for (std::size_t i = 0; i < members.size(); i += run) firsts.push_back(members[i]);
    members = std::move(firsts);
  }
}

std::set<int> RankGrid::AxesBetween(int first, int second) const {
  std::set<int> axes;
  for (auto axis = strides_.begin(); std::next(axis) != strides_.end(); ++axis) {
    const int span = *std::next(axis);
    if (first % span / *axis != second % span / *axis) axes.insert(*axis);
  }
  return axes;
}

std::vector<int> RankGrid::Move(std::span<const int> members, int from, int to) const {
  std::vector<int> moved(members.size());
  for (auto axis = strides_.begin(); std::next(axis) != strides_.end(); ++axis) {
    const int stride = *axis;
    const int size = *std::next(axis) / stride;
    const int shift = (to / stride % size) - (from / stride % size) + size;
    for (std::size_t i = 0; i < members.size(); ++i) {
      moved[i] += ((members[i] / stride) + shift) % size * stride;
    }
  }
  if (std::ranges::is_sorted(members)) std::ranges::sort(moved);
  return moved;
}

FilledJob AddUnrecordedRanks(std::span<const CallLog> recorded, int world_size,
                             const GivenGroups& given) {
  return JobFiller(recorded, world_size).Fill(given);
}

}  // namespace et
