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

// One of the tasks of `srun` or of a job array. They may fill one folder together.
struct DryRunTask {
  std::string job;  // The same in all of those tasks, and in no others.
  int index = 0;    // Among the tasks of `srun`, which all get the same command.
  int count = 1;

  // Every `count`-th rank, which keeps a pipeline together if `count` divides a stage's ranks.
  std::vector<int> ShareOf(int world_size) const;
};

std::optional<DryRunTask> FindDryRunTask(const Environment& environment);

}  // namespace et
