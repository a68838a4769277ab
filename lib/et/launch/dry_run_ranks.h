#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/result.h"
#include "et/launch/identity.h"

namespace et {

// Parses a list such as "0,8-11,16-64:16" into ascending ranks below `world_size`.
Result<std::vector<int>> ParseRanks(std::string_view list, int world_size);

// One of the tasks among which Slurm splits a dry run.
struct DryRunTask {
  int index = 0;
  int count = 1;
  std::string job;  // The same in all of its tasks, and in no others.

  // Every `count`-th rank, which keeps the stages of a pipeline together if `count` divides a stage.
  std::vector<int> ShareOf(const std::vector<int>& ranks) const;
};

// Empty unless `srun` or a job array has started several tasks.
std::optional<DryRunTask> FindDryRunTask(const Environment& environment);

}  // namespace et
