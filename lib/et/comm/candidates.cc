#include "et/comm/candidates.h"

#include <fmt/format.h>

#include <algorithm>
#include <set>
#include <tuple>
#include <utility>

#include "et/base/text.h"
#include "et/comm/directory.h"
#include "et/comm/group_preference.h"

namespace et {
namespace {

std::optional<Misfit> FindGroupMisfit(const Collective& call, const Members& members,
                                      Membership membership) {
  const RecordedGroup& group = call.group;
  const auto misfit = [&](const std::string& fault) {
    return Misfit{Rule::kGroupMembership, fmt::format("{}: {}", ToString(call.kind), fault)};
  };
  if (members.empty()) {
    return misfit("the recorded start, stride and size reach past the job's last rank");
  }
  if (membership.position == membership.group_size) {
    return misfit("the rank is not a member of its group " + FormatList(members));
  }
  if (group.size && *group.size != membership.group_size) {
    return misfit(fmt::format("the record gives a group of {}, but its group is {}", *group.size,
                              FormatList(members)));
  }
  if (group.own_position && *group.own_position != membership.position) {
    return misfit(
        fmt::format("it was recorded as member {} of its group, but this rank is member {} of {}",
                    *group.own_position, membership.position, FormatList(members)));
  }
  return FindMisfit(call, membership);
}

class CandidateFinder {
 public:
  CandidateFinder(std::span<const CallLog> ranks, JobMatch& match, bool doubts_tables)
      : ranks_(ranks),
        match_(match),
        doubts_tables_(doubts_tables),
        directory_(ranks, match.world_size, match.findings) {
    for (const CallLog& rank : ranks) {
      allowance_ += kAllowanceForEachCall * std::ssize(rank.collectives);
      for (const DeclaredGroup& group : rank.groups) allowance_ += std::ssize(group.members);
    }
  }

  Candidates Find(const GivenGroups& given) && {
    Candidates candidates;
    for (const CallLog& rank : ranks_) {
      rank_ = rank.rank;
      options_.clear();
      preference_.emplace(rank, directory_);
      const auto stated = given.find(rank_);
      std::vector<Assignment>& assignments = match_.ranks.emplace_back();
      assignments.reserve(rank.collectives.size());
      RankCandidates& open = candidates.emplace_back();
      // For each form that fits in one way alone.
      std::vector<std::optional<Assignment>> settled(rank.collectives.forms().size());
      for (std::size_t number = 0; number < rank.collectives.size(); ++number) {
        const Members* const members =
            stated == given.end() ? nullptr
                                  : stated->second.GroupOf(number, rank.collectives.NodeOf(number));
        std::optional<Assignment>& known = settled[rank.collectives.FormNumberOf(number)];
        if (known && members == nullptr) {
          assignments.push_back(*known);
          continue;
        }
        const Collective call = rank.collectives[number];
        misfits_ = false;
        std::vector<Assignment> choices =
            members != nullptr ? Fitting(call, {At(directory_.Intern(*members), Source::kGiven)})
                               : Fitting(call, OptionsFor(call));
        if (members != nullptr) allowance_ += std::ssize(*members);
        assignments.push_back(choices.front());
        if (members == nullptr && choices.size() == 1 && !misfits_) known = choices.front();
        if (choices.size() > 1) open.choices[number] = std::move(choices);
        if (!IsWithinAllowance()) return GiveUp();
      }
    }
    SeparateNamesakes();
    if (!IsWithinAllowance()) return GiveUp();
    return candidates;
  }

 private:
  // A record of a few bytes can stand for a large group, or fit any of thousands. The allowance
  // keeps time and memory linear in the size of the traces. Its unit is one member of one group.
  static constexpr std::int64_t kAllowanceForEachCall = 128;
  static constexpr std::int64_t kCostOfAnOption = 4;

  bool IsWithinAllowance() const { return directory_.members_held() <= allowance_; }

  Candidates GiveUp() {
    match_.ranks.clear();
    match_.findings.Add(Rule::kLimitPassed, std::nullopt,
                        "the groups that the collectives may have used are too many or too large "
                        "for the size of the traces; name them with --groups");
    return {};
  }

  Assignment At(const GroupRanks* group_ranks, Source source) {
    const auto [entry, is_new] = numbers_.try_emplace(group_ranks, match_.groups.size());
    if (is_new) match_.groups.push_back({.members = group_ranks->members()});
    return {.group = entry->second,
            .membership = {group_ranks->PositionOf(rank_), group_ranks->size()},
            .source = source};
  }

  const std::vector<Assignment>& OptionsFor(const Collective& call) {
    const RecordedGroup& group = call.group;
    const auto [entry, is_new] = options_.try_emplace(
        {group.name, group.address, group.size, group.start, group.stride, call.parallelism});
    std::vector<Assignment>& options = entry->second;
    if (!is_new) return options;
    if (const GroupRanks* const group_ranks = directory_.Resolve(rank_, call, match_.findings)) {
      options.push_back(At(group_ranks, Source::kRecorded));
      return options;
    }
    has_unnamed_calls_ = true;
    std::vector<const GroupRanks*> groups = directory_.DeclaredGroupsOf(rank_);
    const bool is_part_of_world = group.size || group.own_position.value_or(rank_) != rank_;
    if (doubts_tables_ || (is_part_of_world && std::ranges::count(groups, group.size.value_or(0),
                                                                  &GroupRanks::size) == 0)) {
      std::set<const GroupRanks*> listed(groups.begin(), groups.end());
      for (const GroupRanks* regular : directory_.RegularGroupsOf(rank_, group.size)) {
        if (listed.insert(regular).second) groups.push_back(regular);
      }
    }
    preference_->Sort(call.parallelism, groups);
    for (const GroupRanks* group_ranks : groups) {
      options.push_back(At(group_ranks, Source::kInferred));
    }
    return options;
  }

  // Never empty: where nothing fits, the fault is reported against the largest group.
  std::vector<Assignment> Fitting(const Collective& call, const std::vector<Assignment>& options) {
    std::vector<Assignment> fitting;
    for (Assignment option : options) {
      const bool is_from_any = call.kind == CollectiveKind::kRecvAnySource && !call.peer;
      allowance_ -= kCostOfAnOption * (is_from_any ? option.membership.group_size : 1);
      if (!IsWithinAllowance()) return {option};
      if (FindGroupMisfit(call, match_.MembersOf(option), option.membership)) continue;
      if (!is_from_any) {
        option.peer = call.peer;
        fitting.push_back(option);
        continue;
      }
      for (option.peer = 0; *option.peer < option.membership.group_size; ++*option.peer) {
        if (option.peer != option.membership.position || option.membership.group_size == 1) {
          fitting.push_back(option);
        }
      }
    }
    // Gloo cannot send to the sender, so that reading is a last resort.
    const auto is_to_self = [](const Assignment& option) {
      return option.peer == option.membership.position;
    };
    if (!std::ranges::all_of(fitting, is_to_self)) std::erase_if(fitting, is_to_self);
    if (!fitting.empty()) return fitting;
    misfits_ = true;
    const Assignment& largest = *std::ranges::max_element(
        options, {}, [](const Assignment& option) { return option.membership.group_size; });
    if (const auto misfit = FindGroupMisfit(call, match_.MembersOf(largest), largest.membership)) {
      match_.findings.Add(
          {.rule = misfit->rule, .place = {rank_, call.node}, .message = misfit->message});
    }
    return {largest};
  }

  // Two groups with the same members are two communicators, whose calls may interleave
  // differently on each rank. That can be told only if every call names its group.
  void SeparateNamesakes() {
    if (has_unnamed_calls_) return;
    std::vector<bool> has_namesakes(match_.groups.size());
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
      const CallList& calls = ranks_[rank].collectives;
      std::map<int, std::string_view> names;
      std::vector<int> groups(calls.forms().size(), -1);  // Of each form's latest call.
      for (std::size_t call = 0; call < match_.ranks[rank].size(); ++call) {
        const int group = match_.ranks[rank][call].group;
        if (std::exchange(groups[calls.FormNumberOf(call)], group) == group) continue;
        const std::string& name = calls.FormOf(call).group.name;
        if (name.empty() || calls.FormOf(call).kind == CollectiveKind::kRecvAnySource) return;
        if (names.try_emplace(group, name).first->second != name) has_namesakes[group] = true;
      }
    }
    std::map<std::pair<int, std::string_view>, int> separated;
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
      for (std::size_t call = 0; call < match_.ranks[rank].size(); ++call) {
        int& group = match_.ranks[rank][call].group;
        if (!has_namesakes[group]) continue;
        const std::string& name = ranks_[rank].collectives.FormOf(call).group.name;
        const auto [entry, is_new] = separated.try_emplace({group, name}, match_.groups.size());
        if (is_new) {
          allowance_ -= std::ssize(match_.groups[group].members);
          if (!IsWithinAllowance()) return;
          match_.groups.push_back({match_.groups[group].members, name});
        }
        group = entry->second;
      }
    }
  }

  using Description = std::tuple<std::string, std::int64_t, std::optional<int>, std::optional<int>,
                                 std::optional<int>, Parallelism>;

  std::span<const CallLog> ranks_;
  JobMatch& match_;
  bool doubts_tables_;
  GroupDirectory directory_;
  std::map<const GroupRanks*, int> numbers_;
  std::int64_t allowance_ = std::int64_t{1} << 23;
  bool has_unnamed_calls_ = false;
  bool misfits_ = false;  // The current call.
  int rank_ = 0;
  std::optional<GroupPreference> preference_;               // Of the current rank.
  std::map<Description, std::vector<Assignment>> options_;  // Of the current rank.
};

}  // namespace

Candidates FindCandidates(std::span<const CallLog> ranks, const GivenGroups& given, JobMatch& match,
                          bool doubts_tables) {
  return CandidateFinder(ranks, match, doubts_tables).Find(given);
}

}  // namespace et
