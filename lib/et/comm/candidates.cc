#include "et/comm/inference.h"

#include <fmt/format.h>

#include <set>
#include <tuple>
#include <utility>

#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/comm/directory.h"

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

// Guesses a group's parallelism from a description such as mesh_dp_shard or DATA_PARALLEL_GROUP.
std::set<Parallelism> ParallelismsNamed(std::string_view description) {
  const std::string name = Lowercase(description);
  if (Contains(name, "shard") || Contains(name, "fsdp")) return {Parallelism::kShardedData};
  if (Contains(name, "replica") || Contains(name, "ddp")) return {Parallelism::kReplicatedData};
  if (!Contains(name, "dp") && !Contains(name, "data")) return {};
  return {Parallelism::kShardedData, Parallelism::kReplicatedData};
}

// Sorts by likelihood the groups that one rank may have used for a call that names no group.
class GroupPreference {
 public:
  GroupPreference(const CallLog& rank, const GroupDirectory& directory)
      : world_size_(directory.world_size()) {
    std::set<std::string_view> names;
    for (const Collective& call : rank.collectives.forms()) {
      names.insert(call.group.name);
      // Ignore one-element calls, which carry a loss or a norm and not a gradient.
      replicates_ |= call.parallelism == Parallelism::kReplicatedData && Sum(call.in_numel) > 1;
    }
    for (const DeclaredGroup& group : rank.groups) {
      const GroupRanks* const members = directory.Declared(rank.rank, group.name);
      named_for_[members].merge(ParallelismsNamed(group.description));
      if (names.contains(group.name)) in_use_.insert(members);
    }
  }

  // Puts the likeliest group first and one-member groups last. A job creates groups to use them, so
  // each mesh dimension should get some calls. Data parallelism is usually the outermost dimension,
  // with shards closer together than replicas. The last key is Spread(), so that all ranks try the
  // same dimension first.
  void Sort(Parallelism parallelism, std::vector<const GroupRanks*>& groups) const {
    std::ranges::stable_sort(groups, {}, [&](const GroupRanks* group) {
      const auto named = named_for_.find(group);
      const bool is_for_data = named != named_for_.end() && !named->second.empty();
      const bool is_alone = group->size() == 1;
      const bool is_world = group->size() == world_size_;
      if (parallelism == Parallelism::kUnknown) {
        return std::tuple(is_alone, is_world, int{is_for_data}, std::int64_t{group->size()},
                          group->Spread());
      }
      int penalty = in_use_.contains(group) ? 3 : 2;
      if (is_for_data) penalty = named->second.contains(parallelism) ? 0 : 1;
      const bool is_inner = parallelism == Parallelism::kShardedData && replicates_;
      const std::int64_t stride = group->Spread() / std::max(group->size() - 1, 1);
      return std::tuple(is_alone, is_world, penalty, is_inner ? stride : -stride, group->Spread());
    });
  }

 private:
  int world_size_;
  std::map<const GroupRanks*, std::set<Parallelism>> named_for_;  // What each description suggests.
  std::set<const GroupRanks*> in_use_;                            // Groups that some call names.
  bool replicates_ = false;  // The rank has DDP-style gradient calls.
};

class CandidateFinder {
 public:
  CandidateFinder(std::span<const CallLog> ranks, JobMatch& match, bool doubts_tables)
      : ranks_(ranks),
        match_(match),
        doubts_tables_(doubts_tables),
        directory_(ranks, match.world_size, match.findings) {
    for (const CallLog& rank : ranks) {
      budget_ += kBudgetPerCall * std::ssize(rank.collectives);
      for (const DeclaredGroup& group : rank.groups) budget_ += std::ssize(group.members);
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
      candidates.emplace_back();
      // By form number, the cached assignment of calls that have only one possible assignment.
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
        fits_no_group_ = false;
        std::vector<Assignment> choices =
            members != nullptr
                ? Fitting(call, {AssignTo(directory_.Intern(*members), Source::kGiven)})
                : Fitting(call, OptionsFor(call));
        if (members != nullptr) budget_ += std::ssize(*members);
        assignments.push_back(choices.front());
        if (members == nullptr && choices.size() == 1 && !fits_no_group_) known = choices.front();
        if (choices.size() > 1) candidates.back()[number] = std::move(choices);
        if (!IsWithinBudget()) return GiveUp();
      }
    }
    SplitGroupsByName();
    if (!IsWithinBudget()) return GiveUp();
    return candidates;
  }

 private:
  // A few bytes of a trace can describe a large group, or a call that fits thousands of groups. The
  // budget, counted in group members, keeps time and memory linear in the size of the traces.
  static constexpr std::int64_t kBudgetPerCall = 128;
  static constexpr std::int64_t kCostPerOption = 4;

  bool IsWithinBudget() const { return directory_.members_held() <= budget_; }

  Candidates GiveUp() {
    match_.ranks.clear();
    match_.findings.Add(Rule::kLimitPassed, std::nullopt,
                        "the groups that the collectives may have used are too many or too large "
                        "for the size of the traces; name them with --groups");
    return {};
  }

  Assignment AssignTo(const GroupRanks* group_ranks, Source source) {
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
      options.push_back(AssignTo(group_ranks, Source::kRecorded));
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
      options.push_back(AssignTo(group_ranks, Source::kInferred));
    }
    return options;
  }

  // Returns the options that fit `call`. If none does, returns the largest group with a finding.
  std::vector<Assignment> Fitting(const Collective& call, const std::vector<Assignment>& options) {
    std::vector<Assignment> fitting;
    for (Assignment option : options) {
      const bool is_from_any = call.kind == CollectiveKind::kRecvAnySource && !call.peer;
      budget_ -= kCostPerOption * (is_from_any ? option.membership.group_size : 1);
      if (!IsWithinBudget()) return {option};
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
    // Gloo cannot send from a rank to itself, so drop self-sends unless no other option fits.
    const auto is_to_self = [](const Assignment& option) {
      return option.peer == option.membership.position;
    };
    if (!std::ranges::all_of(fitting, is_to_self)) std::erase_if(fitting, is_to_self);
    if (!fitting.empty()) return fitting;
    fits_no_group_ = true;
    const Assignment& largest = *std::ranges::max_element(
        options, {}, [](const Assignment& option) { return option.membership.group_size; });
    if (const auto misfit = FindGroupMisfit(call, match_.MembersOf(largest), largest.membership)) {
      match_.findings.Add(
          {.rule = misfit->rule, .place = {rank_, call.node}, .message = misfit->message});
    }
    return {largest};
  }

  // Splits groups that have the same members but different names. They are separate communicators,
  // whose calls may interleave differently on each rank. Needs every call to name its group.
  void SplitGroupsByName() {
    if (has_unnamed_calls_) return;
    std::vector<bool> has_several_names(match_.groups.size());
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
      const CallList& calls = ranks_[rank].collectives;
      std::map<int, std::string_view> names;
      std::vector<int> groups(calls.forms().size(), -1);  // The group of each form's latest call.
      for (std::size_t call = 0; call < match_.ranks[rank].size(); ++call) {
        const int group = match_.ranks[rank][call].group;
        if (std::exchange(groups[calls.FormNumberOf(call)], group) == group) continue;
        const std::string& name = calls.FormOf(call).group.name;
        if (name.empty() || calls.FormOf(call).kind == CollectiveKind::kRecvAnySource) return;
        if (names.try_emplace(group, name).first->second != name) has_several_names[group] = true;
      }
    }
    std::map<std::pair<int, std::string_view>, int> separated;
    for (std::size_t rank = 0; rank < ranks_.size(); ++rank) {
      for (std::size_t call = 0; call < match_.ranks[rank].size(); ++call) {
        int& group = match_.ranks[rank][call].group;
        if (!has_several_names[group]) continue;
        const std::string& name = ranks_[rank].collectives.FormOf(call).group.name;
        const auto [entry, is_new] = separated.try_emplace({group, name}, match_.groups.size());
        if (is_new) {
          budget_ -= std::ssize(match_.groups[group].members);
          if (!IsWithinBudget()) return;
          match_.groups.push_back({match_.groups[group].members, name});
        }
        group = entry->second;
      }
    }
  }

  using GroupRecord = std::tuple<std::string, std::int64_t, std::optional<int>, std::optional<int>,
                                 std::optional<int>, Parallelism>;

  std::span<const CallLog> ranks_;
  JobMatch& match_;
  bool doubts_tables_;
  GroupDirectory directory_;
  std::map<const GroupRanks*, int> numbers_;
  std::int64_t budget_ = std::int64_t{1} << 23;
  bool has_unnamed_calls_ = false;
  bool fits_no_group_ = false;  // No group fits the current call.
  int rank_ = 0;                // The current rank, to which `preference_` and `options_` belong.
  std::optional<GroupPreference> preference_;
  std::map<GroupRecord, std::vector<Assignment>> options_;
};

}  // namespace

Candidates FindCandidates(std::span<const CallLog> ranks, const GivenGroups& given, JobMatch& match,
                          bool doubts_tables) {
  return CandidateFinder(ranks, match, doubts_tables).Find(given);
}

}  // namespace et
