#include "et/comm/job_match.h"

#include <fmt/format.h>

#include <algorithm>
#include <limits>

#include "et/comm/agreement.h"
#include "et/comm/hangs.h"
#include "et/comm/inference.h"

namespace et {
namespace {

JobMatch Match(std::span<const CallLog> ranks, const GivenGroups& given, bool doubts_tables) {
  JobMatch match{.world_size = static_cast<int>(ranks.size())};
  const Candidates candidates = FindCandidates(ranks, given, match, doubts_tables);
  // Stop at the first check that fails, because later checks would repeat its errors.
  if (match.ranks.empty() || match.findings.Has(Severity::kError)) return match;
  if (HasChoices(candidates) && !InferGroups(ranks, candidates, match)) return match;
  CheckCalls(ranks, match);
  match.is_runnable = !match.findings.Has(Severity::kError);
  return match;
}

JobMatch MatchWithAnyGroups(std::span<const CallLog> ranks, const GivenGroups& given) {
  JobMatch match = Match(ranks, given, /*doubts_tables=*/false);
  // Groups created after recording began are in no group table, so retry with evenly spaced groups
  // as candidates. Skip the retry for a large job, which has too many of them to try quickly.
  constexpr std::size_t kLargestJobToRetry = 64;
  if (match.is_runnable || ranks.size() > kLargestJobToRetry) return match;
  JobMatch retried = Match(ranks, given, /*doubts_tables=*/true);
  if (!retried.is_runnable) return match;
  retried.findings.Add(
      Rule::kUnlistedGroups, std::nullopt,
      "the ranks agree only if they used evenly spaced groups that no table declares");
  return retried;
}

// Reports the only fault that shows without knowing the groups: all ranks issue the same calls up
// to a point, and then one rank issues a call that no other rank has.
void FindRankOutOfStep(std::span<const CallLog> ranks, Findings& findings) {
  const auto issued = [](const CallLog& rank) { return rank.collectives.size(); };
  const std::size_t turns = issued(*std::ranges::min_element(ranks, {}, issued));
  for (std::size_t turn = 0; turn < turns && ranks.size() > 2; ++turn) {
    std::map<std::uint64_t, std::vector<int>> by_key;
    for (const CallLog& rank : ranks) {
      by_key[MatchKey(rank.collectives.FormOf(turn))].push_back(rank.rank);
    }
    if (by_key.size() == 1) continue;
    const auto [odd, usual] = std::ranges::minmax_element(
        by_key, {}, [](const auto& entry) { return entry.second.size(); });
    const Collective& call = ranks[odd->second.front()].collectives[turn];
    const auto has_partner = [&](const CallLog& rank) {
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

void CheckCalls(std::span<const CallLog> ranks, JobMatch& match) {
  const Exchanges exchanges(ranks, match);
  CheckAgreement(ranks, exchanges.sequences(), match);
  if (match.findings.Has(Severity::kError)) return;
  if (const auto deadlock = FindDeadlock(exchanges)) match.findings.Add(*deadlock);
}

JobMatch MatchJob(std::span<const CallLog> ranks, const GivenGroups& given) {
  JobMatch match = MatchWithAnyGroups(ranks, given);
  CheckForHang(ranks, match);
  return match;
}

JobMatch MatchAlone(const CallLog& rank, int world_size, const GivenGroups& given) {
  JobMatch match{.world_size = world_size};
  const Candidates candidates = FindCandidates({&rank, 1}, given, match);
  if (match.ranks.empty()) return match;
  for (const auto& [call, choices] : candidates.front()) {
    const bool is_one_group = choices.front().group == choices.back().group;
    match.ranks.front()[call].source = is_one_group ? choices.front().source : Source::kAmbiguous;
  }
  match.is_runnable = !match.findings.Has(Severity::kError);
  return match;
}

Findings MatchAsFarAsRecorded(std::span<const CallLog> ranks, const std::vector<bool>& is_whole,
                              const GivenGroups& given) {
  JobMatch match{.world_size = static_cast<int>(ranks.size())};
  const Candidates candidates = FindCandidates(ranks, given, match);
  if (match.ranks.empty() || !match.findings.empty()) return {};
  const auto has_table = [](const CallLog& rank) { return !rank.groups.empty(); };
  if (HasChoices(candidates) || !std::ranges::all_of(ranks, has_table)) {
    FindRankOutOfStep(ranks, match.findings);
    return match.findings;
  }
  const Exchanges exchanges(ranks, match);
  std::vector sequences(exchanges.sequences().begin(), exchanges.sequences().end());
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
  return match.findings;
}

}  // namespace et
