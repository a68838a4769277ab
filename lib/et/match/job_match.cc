#include "et/match/job_match.h"

#include <algorithm>
#include <array>

#include "et/match/agreement.h"
#include "et/match/candidates.h"
#include "et/match/deadlock.h"
#include "et/match/hangs.h"
#include "et/match/inference.h"
#include "et/match/sequences.h"

namespace et {
namespace {

JobMatch Match(std::span<const RankComms> ranks, const GivenGroups& given, bool doubts_tables) {
  JobMatch match{.world_size = static_cast<int>(ranks.size())};
  const Candidates candidates = FindCandidates(ranks, given, match, doubts_tables);
  // Each stage would only echo the faults of the one before.
  if (match.ranks.empty() || match.findings.Has(Severity::kError)) return match;
  if (HasChoices(candidates) && !InferGroups(ranks, candidates, match)) return match;
  const std::vector<Sequence> sequences = BuildSequences(ranks, match);
  CheckAgreement(ranks, sequences, match);
  NameCommonRank(match.findings);
  if (!match.findings.Has(Severity::kError)) CheckForDeadlock(ranks, sequences, match.findings);
  match.is_runnable = !match.findings.Has(Severity::kError);
  return match;
}

JobMatch MatchWithAnyGroups(std::span<const RankComms> ranks, const GivenGroups& given) {
  JobMatch match = Match(ranks, given, /*doubts_tables=*/false);
  // Groups made after the recording began are in no table. Past this size there are too many
  // ways to cut a job for trying them to be quick.
  constexpr std::size_t kLargestJobToRetry = 64;
  if (match.is_runnable || ranks.size() > kLargestJobToRetry) return match;
  JobMatch retried = Match(ranks, given, /*doubts_tables=*/true);
  if (!retried.is_runnable) return match;
  retried.findings.Add(
      Rule::kUnlistedGroups, std::nullopt,
      "the ranks agree only if they used evenly spaced groups that no table declares");
  return retried;
}

}  // namespace

JobMatch MatchJob(std::span<const RankComms> ranks, const GivenGroups& given) {
  JobMatch match = MatchWithAnyGroups(ranks, given);
  CheckForHang(ranks, match);
  return match;
}

JobMatch MatchAlone(const RankComms& rank, int world_size, const GivenGroups& given) {
  JobMatch match{.world_size = world_size};
  const Candidates candidates = FindCandidates({&rank, 1}, given, match);
  if (match.ranks.empty()) return match;
  for (const auto& [call, choices] : candidates.front().choices) {
    const bool is_one_group = choices.front().group == choices.back().group;
    match.ranks.front()[call].source = is_one_group ? choices.front().source : Source::kAmbiguous;
  }
  match.is_runnable = !match.findings.Has(Severity::kError);
  return match;
}

}  // namespace et
