#include "et/launch/dry_run_ranks.h"

#include <fmt/format.h>

#include <algorithm>
#include <regex>
#include <set>

#include "et/base/text.h"

namespace et {

Result<std::vector<int>> ParseRanks(std::string_view list, int world_size) {
  static const std::regex kRange(R"((\d{1,9})(?:-(\d{1,9})(?::([1-9]\d{0,8}))?)?)");
  std::set<int> ranks;
  for (const std::string& item : SplitAtCommas(list)) {
    const std::string range(Trim(item).substr(0, 64));
    std::smatch parts;
    const bool fits = std::regex_match(range, parts, kRange);
    const int first = ParseInteger<int>(parts.str(1)).value_or(0);
    const int last = ParseInteger<int>(parts.str(2)).value_or(first);
    if (!fits || last < first) {
      return UsageError(
          fmt::format("\"{}\" is no rank, and no range such as 8-15 or 0-56:8", range));
    }
    const int stride = ParseInteger<int>(parts.str(3)).value_or(1);
    for (int rank = first; rank <= last; rank += stride) {
      if (rank >= world_size) {
        return UsageError(
            fmt::format("rank {} is not in a job of {}", rank, Counted(world_size, "rank")));
      }
      ranks.insert(rank);
    }
  }
  if (ranks.empty()) return UsageError("the list of ranks is empty");
  return std::vector(ranks.begin(), ranks.end());
}

std::vector<int> DryRunTask::ShareOf(const std::vector<int>& ranks) const {
  std::vector<int> own;
  for (std::size_t at = index; at < ranks.size(); at += count) own.push_back(ranks[at]);
  return own;
}

std::optional<DryRunTask> FindDryRunTask(const Environment& environment) {
  const auto text = [&](const char* name) {
    const auto found = environment.find(name);
    return found != environment.end() ? found->second : "";
  };
  const auto number = [&](const char* name, int least) {
    return std::max(ParseInteger<int>(text(name)).value_or(least), least);
  };
  // A batch script has SLURM_NTASKS too, but only a step's tasks have this.
  const int in_step = number("SLURM_STEP_NUM_TASKS", 1);
  DryRunTask task = {in_step > 1 ? number("SLURM_PROCID", 0) : 0, in_step,
                     text("SLURM_JOB_ID") + "." + text("SLURM_STEP_ID")};
  const int in_array = number("SLURM_ARRAY_TASK_COUNT", 1);
  const int first = number("SLURM_ARRAY_TASK_MIN", 0);
  const int stride = number("SLURM_ARRAY_TASK_STEP", 1);
  if (in_array > 1 && (number("SLURM_ARRAY_TASK_MAX", 0) - first) / stride + 1 == in_array) {
    task.index += (number("SLURM_ARRAY_TASK_ID", 0) - first) / stride * in_step;
    task.count *= in_array;
    task.job = text("SLURM_ARRAY_JOB_ID");
  }
  return task.count > 1 && task.index < task.count ? std::optional(task) : std::nullopt;
}

}  // namespace et
