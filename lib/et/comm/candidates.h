#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <vector>

#include "et/comm/job_match.h"

namespace et {

struct RankCandidates {
  // For each call that one rank's records leave open, every assignment that fits, likeliest first.
  std::map<std::size_t, std::vector<Assignment>> choices;
};

using Candidates = std::vector<RankCandidates>;

inline bool HasChoices(const Candidates& candidates) {
  return std::ranges::any_of(candidates,
                             [](const RankCandidates& rank) { return !rank.choices.empty(); });
}

// Fills in the groups of `match` and gives each call its likeliest assignment. A call that fits
// no group gets a COMM finding. With `doubts_tables`, evenly spaced groups that no table declares
// are candidates too. If the candidates pass their limit, `match` is left with no ranks.
Candidates FindCandidates(std::span<const CallLog> ranks, const GivenGroups& given, JobMatch& match,
                          bool doubts_tables = false);

}  // namespace et
