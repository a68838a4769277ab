#pragma once

#include <algorithm>
#include <cstdint>
#include <map>
#include <span>
#include <vector>

#include "et/comm/exchanges.h"
#include "et/comm/job_match.h"

namespace et {

// One group, and one sender, that a call may have used.
struct SearchOption {
  Assignment assignment;
  SequencePlace place;
  bool is_feasible = false;  // The search found a way for all ranks to finish that uses it.
};

struct SearchCall {
  const Collective* collective = nullptr;
  std::uint64_t key = 0;  // Calls can match only if their keys are equal.
  int wait_point = 0;     // The call must end before the rank issues the call with this index.
  std::vector<SearchOption> options;
};

using SearchProblem = std::vector<std::vector<SearchCall>>;  // By rank.

struct SearchOutcome {
  std::vector<std::vector<int>> solution;  // The option of each call; empty if none was found.
  bool is_exhaustive = false;              // The budget did not run out.
  std::vector<int> stuck_at;  // Each rank's first unfinished call when the search got furthest.
};

// Picks an option for each call so that all ranks finish, then keeps searching to set `is_feasible`
// on the options of other solutions. The search advances all ranks together, so that a wrong guess
// fails early. It caches visited states, and tries at most `budget` options.
SearchOutcome SearchRendezvous(SearchProblem& problem, std::span<const Sequence> sequences,
                               std::int64_t budget);

// For each rank, the calls whose group or sender its own trace does not determine. Maps the call's
// index to all assignments that fit the call, the likeliest first.
using Candidates = std::vector<std::map<std::size_t, std::vector<Assignment>>>;

inline bool HasChoices(const Candidates& candidates) {
  return std::ranges::any_of(candidates, [](const auto& rank) { return !rank.empty(); });
}

// Fills in the groups of `match` and gives each call its likeliest assignment. A call that fits no
// group gets a COMM finding. `doubts_tables` makes undeclared groups with a constant stride, such
// as {0,2,4}, candidates for every call. If there are too many candidates, `match.ranks` is left
// empty.
Candidates FindCandidates(std::span<const CallLog> ranks, const GivenGroups& given, JobMatch& match,
                          bool doubts_tables = false);

// Chooses among the candidates, in bounded time, so that all ranks agree and none deadlocks. Marks
// each choice as inferred or ambiguous. Returns false and adds a finding if no choice works.
bool InferGroups(std::span<const CallLog> ranks, const Candidates& candidates, JobMatch& match);

}  // namespace et
