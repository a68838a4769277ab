#include <fmt/format.h>

#include <unordered_map>
#include <unordered_set>

#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/comm/inference.h"

namespace et {
namespace {

bool IsAlone(const SearchOption& option) { return option.assignment.membership.group_size == 1; }

class Inference {
 public:
  Inference(std::span<const CallLog> ranks, const Candidates& candidates, JobMatch& match)
      : match_(match) {
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
      std::vector<SearchCall>& calls = calls_.emplace_back();
      for (const Collective& collective :
           issued_.emplace_back(ranks[rank].collectives.ToVector())) {
        const auto open = candidates[rank].find(calls.size());
        const std::span<const Assignment> choices =
            open != candidates[rank].end()
                ? std::span(open->second)
                : std::span<const Assignment>(&match.ranks[rank][calls.size()], 1);
        SearchCall& call = calls.emplace_back(&collective, MatchKey(collective));
        for (const Assignment& choice : choices) {
          call.options.push_back({choice, table_.Locate(collective, choice, match)});
        }
      }
      budget_ += 8 * std::ssize(calls);
    }
    DropOptionsWithoutPartners();
  }

  // Searches under the strictest assumptions first: no one-member groups, and one order of
  // collectives across all groups. Programs nearly always keep one order, and assuming so keeps the
  // search small.
  bool Run() {
    std::optional<SearchOutcome> first;
    for (const bool allows_alone : {false, true}) {
      if (allows_alone && may_be_alone_.empty()) break;
      for (const bool in_one_order : {true, false}) {
        SearchProblem problem = MakeProblem(allows_alone, in_one_order);
        SearchOutcome outcome = SearchRendezvous(problem, table_.sequences(), budget_);
        if (!outcome.solution.empty()) {
          Adopt(problem, outcome, allows_alone);
          return true;
        }
        if (!first) first = std::move(outcome);
      }
    }
    return ReportFailure(first.value_or(SearchOutcome()));
  }

 private:
  void DropOptionsWithoutPartners() {
    std::unordered_set<std::uint64_t> offers;
    std::unordered_map<std::uint64_t, std::size_t> participants_offered;
    for (const std::vector<SearchCall>& calls : calls_) {
      for (const SearchCall& call : calls) {
        for (const SearchOption& option : call.options) {
          const std::uint64_t exchange = HashOf(option.place.sequence, call.key);
          if (offers.insert(Mix(exchange, option.place.participant)).second) {
            ++participants_offered[exchange];
          }
        }
      }
    }
    for (std::vector<SearchCall>& calls : calls_) {
      for (SearchCall& call : calls) {
        const bool fits_larger_group = !std::ranges::all_of(call.options, IsAlone);
        const std::vector<SearchOption> fitting = call.options;
        std::erase_if(call.options, [&](const SearchOption& option) {
          return participants_offered[HashOf(option.place.sequence, call.key)] <
                 table_.sequences()[option.place.sequence].ranks.size();
        });
        if (call.options.empty()) NoteOnlyAbsentRank(call.key, fitting, offers);
        if (fits_larger_group && std::ranges::any_of(call.options, IsAlone)) {
          may_be_alone_.insert(call.collective);
        }
      }
    }
  }

  // If exactly one member of a group of three or more has no call with `key`, notes it as suspect.
  void NoteOnlyAbsentRank(std::uint64_t key, const std::vector<SearchOption>& options,
                          const std::unordered_set<std::uint64_t>& offers) {
    for (const SearchOption& option : options) {
      const std::vector<int>& members = table_.sequences()[option.place.sequence].ranks;
      std::vector<int> absent;
      for (std::size_t member = 0; member < members.size() && absent.size() < 2; ++member) {
        if (!offers.contains(Mix(HashOf(option.place.sequence, key), member))) {
          absent.push_back(members[member]);
        }
      }
      if (absent.size() == 1 && members.size() > 2) only_absent_ranks_.insert(absent.front());
    }
  }

  SearchProblem MakeProblem(bool allows_alone, bool in_one_order) const {
    SearchProblem problem = calls_;
    for (std::vector<SearchCall>& calls : problem) {
      for (int number = 0; number < std::ssize(calls); ++number) {
        SearchCall& call = calls[number];
        const bool blocks = in_one_order && !IsTransfer(call.collective->kind);
        call.wait_point = std::clamp(blocks ? 0 : call.collective->waited_after, number + 1,
                                     static_cast<int>(calls.size()));
        if (!allows_alone && may_be_alone_.contains(call.collective)) {
          std::erase_if(call.options, IsAlone);
        }
      }
    }
    return problem;
  }

  // Returns an option on another group that also works, or that the search had no budget to refute.
  static const SearchOption* FindAlternative(const SearchCall& call, const SearchCall& unfiltered,
                                             int group, bool is_exhaustive) {
    for (const bool is_proven : {true, false}) {
      for (const SearchOption& option : call.options) {
        if (option.assignment.group != group && (is_proven ? option.is_feasible : !is_exhaustive)) {
          return &option;
        }
      }
    }
    // Any collective also fits if every rank ran it on a one-member group.
    const auto alone = std::ranges::find_if(unfiltered.options, IsAlone);
    const bool is_alternative = alone != unfiltered.options.end() &&
                                alone->assignment.group != group &&
                                !IsTransfer(call.collective->kind);
    return is_alternative ? &*alone : nullptr;
  }

  void Adopt(const SearchProblem& problem, const SearchOutcome& outcome, bool needed_alone) {
    for (int rank = 0; rank < std::ssize(problem); ++rank) {
      for (std::size_t number = 0; number < problem[rank].size(); ++number) {
        const SearchCall& call = problem[rank][number];
        const SearchOption& chosen = call.options[outcome.solution[rank][number]];
        Assignment& assignment = match_.ranks[rank][number] = chosen.assignment;
        const Place place{rank, call.collective->node};
        if (needed_alone && IsAlone(chosen) && may_be_alone_.contains(call.collective)) {
          match_.findings.Add({.rule = Rule::kOneMemberFit,
                               .place = place,
                               .message = ToText(*call.collective) +
                                          " has no partner, and fits only a one-member group"});
        }
        const SearchOption* const alternative =
            FindAlternative(call, calls_[rank][number], assignment.group, outcome.is_exhaustive);
        if (alternative == nullptr) continue;
        assignment.source = Source::kAmbiguous;
        match_.findings.Add(
            {.rule = Rule::kAmbiguousGroup,
             .message = fmt::format(
                 "{} (rank {}, node {}) names no group; it was given {}, but {} {}",
                 ToText(*call.collective), rank, call.collective->node,
                 FormatList(match_.MembersOf(assignment)),
                 FormatList(match_.MembersOf(alternative->assignment)),
                 alternative->is_feasible || IsAlone(*alternative) ? "fits too"
                                                                   : "was not ruled out"),
             .involves = {place}});
      }
    }
  }

  // Returns the rank to blame: the only one in `only_absent_ranks_`, or else the only one whose
  // list of calls is unique. In a healthy job, most ranks issue the same calls as some other rank.
  std::optional<int> OddRankOut() const {
    if (only_absent_ranks_.size() == 1) return *only_absent_ranks_.begin();
    std::map<std::uint64_t, std::vector<int>> programs;
    for (int rank = 0; rank < std::ssize(calls_); ++rank) {
      std::uint64_t program = 0;
      for (const SearchCall& call : calls_[rank]) program = Mix(program, call.key);
      programs[program].push_back(rank);
    }
    std::erase_if(programs, [](const auto& program) { return program.second.size() > 1; });
    return programs.size() == 1 ? std::optional(programs.begin()->second.front()) : std::nullopt;
  }

  bool ReportFailure(const SearchOutcome& outcome) {
    Finding finding{
        .rule = outcome.is_exhaustive ? Rule::kNoGroupFits : Rule::kLimitPassed,
        .place = {.rank = OddRankOut()},
        .message = outcome.is_exhaustive
                       ? "no choice of groups lets the ranks agree"
                       : "the search for groups passed its limit; name them with --groups"};
    std::vector<Place> partnerless;
    for (int rank = 0; rank < std::ssize(calls_); ++rank) {
      const auto unmatched = std::ranges::find_if(
          calls_[rank], [](const SearchCall& call) { return call.options.empty(); });
      const auto stuck = unmatched != calls_[rank].end() || outcome.stuck_at.empty()
                             ? unmatched
                             : calls_[rank].begin() + outcome.stuck_at[rank];
      Place& place = finding.involves.emplace_back(rank);
      if (stuck != calls_[rank].end()) place.node = stuck->collective->node;
      if (unmatched != calls_[rank].end()) partnerless.push_back(place);
      if (finding.place.rank == rank) finding.place = place;
      constexpr int kRanksShown = 4;
      if (rank >= kRanksShown && finding.place.rank != rank &&
          (unmatched == calls_[rank].end() || partnerless.size() > 2)) {
        continue;
      }
      finding.message +=
          stuck == calls_[rank].end()
              ? fmt::format("; rank {} has no collective left", rank)
              : fmt::format("; rank {} {} {} (node {})", rank,
                            stuck == unmatched ? "has no partner for" : "is stuck at",
                            ToText(*stuck->collective), stuck->collective->node);
    }
    if (!partnerless.empty()) finding.rule = Rule::kNoGroupFits;
    match_.findings.Add(std::move(finding));
    return false;
  }

  JobMatch& match_;
  std::vector<std::vector<Collective>> issued_;  // Owns what SearchCall::collective points to.
  SequenceTable table_;
  SearchProblem calls_;
  // Calls that fit a one-member group and a larger group.
  std::unordered_set<const Collective*> may_be_alone_;
  std::unordered_set<int> only_absent_ranks_;
  std::int64_t budget_ = 400'000;
};

}  // namespace

bool InferGroups(std::span<const CallLog> ranks, const Candidates& candidates, JobMatch& match) {
  return Inference(ranks, candidates, match).Run();
}

}  // namespace et
