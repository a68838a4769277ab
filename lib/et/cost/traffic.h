#pragma once

#include <cstdint>
#include <vector>

#include "et/rules/job_analysis.h"

namespace et {

// The bytes that ranks send to other ranks, assuming that all data goes directly to the rank that
// needs it. An all-reduce counts as a reduce-scatter plus an all-gather.
struct Traffic {
  std::vector<std::int64_t> bytes_sent;  // Parallel to Job::ranks.
  // Bytes, as cells[sender][receiver]. In a large job a cell sums `ranks_per_cell` adjacent ranks.
  std::vector<std::vector<std::int64_t>> cells;
  int ranks_per_cell = 1;
};

// `job` must be runnable.
Traffic MeasureTraffic(const Job& job);

}  // namespace et
