#pragma once

#include <algorithm>
#include <map>
#include <span>
#include <vector>

#include "et/comm/job_match.h"

namespace et {

// For each rank, the calls whose group or sender its own records do not determine. Each maps to all
// assignments that fit it, the likeliest first.
using Candidates = std::vector<std::map<std::size_t, std::vector<Assignment>>>;

inline bool HasChoices(const Candidates& candidates) {
  return std::ranges::any_of(candidates, [](const auto& rank) { return !rank.empty(); });
}

// Fills in the groups of `match` and gives each call its likeliest assignment. A call that fits no
// group gets a COMM finding. With `doubts_tables`, evenly spaced groups that no group table
// declares are candidates too. If there are too many candidates, `match.ranks` is left empty.
Candidates FindCandidates(std::span<const CallLog> ranks, const GivenGroups& given, JobMatch& match,
                          bool doubts_tables = false);

// Chooses among the candidates, in bounded time, so that all ranks agree and none deadlocks, and
// marks each choice inferred or ambiguous. Returns false, with a finding, if no choice does.
bool InferGroups(std::span<const CallLog> ranks, const Candidates& candidates, JobMatch& match);

}  // namespace et
