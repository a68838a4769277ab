#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

#include "et/compare/replay_comparison.h"
#include "et/rules/job_analysis.h"

namespace et {

struct Judgement {
  Findings of_the_run;                  // If there is any, nothing was compared.
  std::vector<ReplayComparison> ranks;  // Parallel to the job's.
  bool is_of_one_step = false;          // Of several in the job.
};

// Runs `command` in a shell, with `path` for {trace} and a new folder for {out}, and holds the
// traces that it leaves there against those of the runnable `job`.
Result<Judgement> JudgeReplayer(const std::string& command, const std::filesystem::path& path,
                                const Job& job, const JobOptions& options,
                                std::chrono::milliseconds timeout);

}  // namespace et
