#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

#include "et/compare/replay_comparison.h"
#include "et/rules/job_analysis.h"

namespace et {

// The result of checking a third-party replayer.
struct Judgement {
  Findings failures;  // The command failed or left no usable trace. `ranks` is then empty.
  std::vector<ReplayComparison> ranks;  // Parallel to Job::ranks.
  bool is_of_one_step = false;          // The replayer ran only one of the job's profiler steps.
};

// Runs `command` in a shell, with `path` for {trace} and a new folder for {out}, and compares the
// traces that it writes there with those of `job`, which must be runnable.
Result<Judgement> JudgeReplayer(const std::string& command, const std::filesystem::path& path,
                                const Job& job, const JobOptions& options,
                                std::chrono::milliseconds timeout);

}  // namespace et
