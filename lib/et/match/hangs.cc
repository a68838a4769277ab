#include "et/match/hangs.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>
#include <map>
#include <optional>
#include <set>
#include <string>

#include "et/base/text.h"
#include "et/match/agreement.h"
#include "et/match/candidates.h"
#include "et/match/sequences.h"

namespace et {
namespace {

CallState LastState(const RankComms& rank) {
  return rank.collectives.empty() ? CallState::kUnknown : rank.collectives.back().state;
}

Finding NeverEnded(std::span<const RankComms> ranks, const std::vector<int>& waiting) {
  constexpr std::size_t kShown = 4;
  Finding finding{.rule = Rule::kNeverEnded, .message = "calls began and never ended"};
  for (const int rank : waiting) {
    const Collective& call = ranks[rank].collectives.back();
    finding.involves.push_back({rank, call.node});
    if (finding.involves.size() > kShown) continue;
    finding.message +=
        fmt::format("{} rank {} is in {} (node {})", rank == waiting.front() ? ":" : ",", rank,
                    ToText(call), call.node);
  }
  if (waiting.size() > kShown) {
    finding.message += fmt::format(", and {} more", waiting.size() - kShown);
  }
  return finding;
}

// A call that all its members were blocked in would have ended, so they were not in the same one.
// That is possible only where the group is a guess.
void CheckBlockedCalls(std::span<const RankComms> ranks, JobMatch& match) {
  if (std::ranges::count(ranks, CallState::kBlocked, LastState) == 0) return;
  std::vector<int> waiting;
  for (const Sequence& sequence : BuildSequences(ranks, match)) {
    bool are_all_blocked = sequence.ranks.size() > 1;
    bool is_guess = false;
    for (const int rank : sequence.ranks) {
      are_all_blocked = are_all_blocked && LastState(ranks[rank]) == CallState::kBlocked &&
                        match.ranks[rank].back().group == sequence.group;
      is_guess = is_guess || (are_all_blocked && ranks[rank].groups.size() > 1 &&
                              match.ranks[rank].back().source > Source::kGiven);
    }
    if (are_all_blocked && is_guess && !sequence.is_transfer) {
      waiting.insert(waiting.end(), sequence.ranks.begin(), sequence.ranks.end());
    }
  }
  if (waiting.empty()) return;
  std::ranges::sort(waiting);
  Finding finding = NeverEnded(ranks, waiting);
  const auto issued = [&](int rank) { return ranks[rank].collectives.size(); };
  const std::size_t fewest = issued(std::ranges::min(waiting, {}, issued));
  std::erase_if(waiting, [&](int rank) { return issued(rank) > fewest; });
  finding.message += fmt::format(
      ". The sizes agree, so some rank gave its call another group than its peers; {} stopped "
      "first",
      ListRanks(waiting));
  match.findings.Add(std::move(finding));
  match.is_runnable = false;
}

bool IsAboutAnAbsence(const Finding& finding) {
  return finding.severity() != Severity::kError || finding.rule == Rule::kMissingCollective ||
         finding.rule == Rule::kNoGroupFits || finding.rule == Rule::kUnmatchedTransfer;
}

// The ranks disagree, and some were waiting when their files were closed.
void ExplainDisagreement(std::span<const RankComms> ranks, JobMatch& match) {
  std::vector<int> waiting;
  std::vector<int> absent;
  bool is_any_blocked = false;
  for (const RankComms& rank : ranks) {
    (LastState(rank) >= CallState::kInFlight ? waiting : absent).push_back(rank.rank);
    is_any_blocked = is_any_blocked || LastState(rank) == CallState::kBlocked;
  }
  if (waiting.empty() || (!is_any_blocked && absent.size() > 1)) return;
  Finding hang = NeverEnded(ranks, waiting);
  const bool is_absence = !absent.empty() && std::ranges::all_of(match.findings, IsAboutAnAbsence);
  if (is_absence && absent.size() > 1) {
    // Those that have issued more than a waiting rank have just finished.
    const auto issued = [&](int rank) { return ranks[rank].collectives.size(); };
    const std::size_t most = issued(std::ranges::max(waiting, {}, issued));
    if (issued(std::ranges::min(absent, {}, issued)) < most) {
      std::erase_if(absent, [&](int rank) { return issued(rank) >= most; });
    }
  }
  if (is_absence) {
    hang.message = fmt::format("{} stopped outside any call, and the others wait; {}",
                               ListRanks(absent), hang.message);
    for (const int rank : absent) hang.involves.push_back({.rank = rank});
    if (absent.size() == 1) hang.place.rank = absent.front();
  }
  Findings findings;
  if (is_absence) findings.Add(hang);
  for (const Finding& finding : match.findings) {
    // The search for groups could only name those who wait.
    if (!is_absence || finding.rule != Rule::kNoGroupFits) findings.Add(finding);
  }
  if (!is_absence) findings.Add(hang);
  match.findings = findings;
}

// Without groups, only ranks that run in step show anything: one has a call that no other has.
void FindRankOutOfStep(std::span<const RankComms> ranks, Findings& findings) {
  const auto issued = [](const RankComms& rank) { return rank.collectives.size(); };
  const std::size_t turns = issued(*std::ranges::min_element(ranks, {}, issued));
  for (std::size_t turn = 0; turn < turns && ranks.size() > 2; ++turn) {
    std::map<std::uint64_t, std::vector<int>> by_key;
    for (const RankComms& rank : ranks) {
      by_key[MatchKey(rank.collectives.FormOf(turn))].push_back(rank.rank);
    }
    if (by_key.size() == 1) continue;
    const auto [odd, usual] = std::ranges::minmax_element(
        by_key, {}, [](const auto& entry) { return entry.second.size(); });
    const Collective& call = ranks[odd->second.front()].collectives[turn];
    const auto has_partner = [&](const RankComms& rank) {
      return rank.rank == odd->second.front()
                 ? std::ranges::any_of(
                       rank.groups,
                       [](const DeclaredGroup& group) { return group.members.size() == 1; })
                 : std::ranges::count(rank.collectives.forms(), odd->first, MatchKey) > 0;
    };
    if (turn == 0 || usual->second.size() + 1 < ranks.size() || IsTransfer(call.kind) ||
        std::ranges::any_of(ranks, has_partner)) {
      return;
    }
    findings.Add({.rule = Rule::kNoGroupFits,
                  .place = {odd->second.front(), call.node},
                  .message = fmt::format("the ranks run in step until collective {}, where rank {} "
                                         "has {} but all others have {}",
                                         turn + 1, odd->second.front(), ToText(call),
                                         ToText(ranks[usual->second.front()].collectives[turn]))});
    return;
  }
}

}  // namespace

void NameCommonRank(Findings& findings) {
  std::map<int, std::size_t> appearances;
  std::size_t disagreements = 0;
  for (const Finding& finding : findings) {
    if (finding.severity() != Severity::kError || finding.involves.empty()) continue;
    ++disagreements;
    std::set<int> involved;
    for (const Place& place : finding.involves) involved.insert(place.rank.value_or(0));
    for (const int rank : involved) ++appearances[rank];
  }
  std::erase_if(appearances, [&](const auto& entry) { return entry.second < disagreements; });
  if (disagreements < 2 || appearances.size() != 1) return;
  const int common = appearances.begin()->first;
  Findings named;
  for (Finding finding : findings) {
    const auto own = std::ranges::find(finding.involves, std::optional(common), &Place::rank);
    if (finding.severity() == Severity::kError && !finding.place.rank &&
        own != finding.involves.end()) {
      finding.place = *own;
      finding.message += fmt::format("; only rank {} is in all of the disagreements", common);
    }
    named.Add(std::move(finding));
  }
  findings = named;
}

void CheckForHang(std::span<const RankComms> ranks, JobMatch& match) {
  if (std::ranges::none_of(
          ranks, [](const RankComms& rank) { return LastState(rank) >= CallState::kInFlight; })) {
    return;
  }
  if (match.is_runnable) {
    CheckBlockedCalls(ranks, match);
  } else if (match.findings.Has(Severity::kError)) {
    ExplainDisagreement(ranks, match);
  }
}

Findings MatchAsFarAsRecorded(std::span<const RankComms> ranks, const std::vector<bool>& is_whole,
                              const GivenGroups& given) {
  JobMatch match{.world_size = static_cast<int>(ranks.size())};
  const Candidates candidates = FindCandidates(ranks, given, match);
  if (match.ranks.empty() || !match.findings.empty()) return {};
  const auto has_table = [](const RankComms& rank) { return !rank.groups.empty(); };
  if (HasChoices(candidates) || !std::ranges::all_of(ranks, has_table)) {
    FindRankOutOfStep(ranks, match.findings);
    return match.findings;
  }
  std::vector<Sequence> sequences = BuildSequences(ranks, match);
  for (Sequence& sequence : sequences) {
    std::size_t recorded = std::numeric_limits<std::size_t>::max();
    for (std::size_t participant = 0; participant < sequence.ranks.size(); ++participant) {
      if (!is_whole[sequence.ranks[participant]]) {
        recorded = std::min(recorded, sequence.calls[participant].size());
      }
    }
    for (std::vector<int>& calls : sequence.calls) calls.resize(std::min(calls.size(), recorded));
  }
  CheckAgreement(ranks, sequences, match);
  NameCommonRank(match.findings);
  return match.findings;
}

}  // namespace et
