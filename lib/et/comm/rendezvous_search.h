#pragma once

#include <cstdint>
#include <span>
#include <vector>

#include "et/comm/exchanges.h"

namespace et {

struct SearchOption {
  Assignment assignment;
  SequencePlace place;
  bool is_feasible = false;  // Set by the search: some complete solution takes this option.
};

struct SearchCall {
  const Collective* collective = nullptr;
  std::uint64_t key = 0;
  int wait_point = 0;  // The call must end before the rank issues the call with this index.
  std::vector<SearchOption> options;
};

using SearchProblem = std::vector<std::vector<SearchCall>>;  // By rank.

struct SearchOutcome {
  std::vector<std::vector<int>> solution;  // The option of each call; empty if none was found.
  bool is_exhaustive = false;              // The budget did not run out.
  std::vector<int> stuck_at;  // Each rank's first unfinished call, at the furthest dead end.
};

// Finds an option for each call under which all ranks finish, then keeps searching to set
// `is_feasible` on the options of other solutions. It advances the ranks together, so that a wrong
// guess fails early, and it caches the states that it has seen. It issues at most `budget` calls.
SearchOutcome SearchRendezvous(SearchProblem& problem, std::span<const Sequence> sequences,
                               std::int64_t budget);

}  // namespace et
