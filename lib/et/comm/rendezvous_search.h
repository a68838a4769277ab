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
  int wait_point = 0;  // The call must be complete before the rank issues the call of this number.
  std::vector<SearchOption> options;
};

using SearchProblem = std::vector<std::vector<SearchCall>>;  // By rank.

struct SearchOutcome {
  std::vector<std::vector<int>> solution;  // The option of each call; empty if none was found.
  bool is_exhaustive = false;              // The budget did not run out.
  std::vector<int> stuck_at;  // Each rank's first unfinished call, at the furthest dead end.
};

// Looks for an option for each call under which all ranks run to their ends, and then for every
// other. It plays the ranks in step, so that a wrong guess soon meets a rank that disagrees, and
// remembers the states it has seen. At most `budget` calls are issued in all.
SearchOutcome SearchRendezvous(SearchProblem& problem, std::span<const Sequence> sequences,
                               std::int64_t budget);

}  // namespace et
