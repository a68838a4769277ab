#pragma once

#include <chrono>
#include <filesystem>
#include <string>
#include <vector>

#include "et/compare/replay_comparison.h"
#include "et/conformance/certificate.h"
#include "et/conformance/decide.h"
#include "et/driver/replayer.h"
#include "et/driver/request.h"
#include "et/rules/job_analysis.h"

namespace et {

struct ConformanceOptions {
  Level level = Level::kReplay;
  bool is_strict = false;
  std::vector<ExpectedFailure> expected_failures;
  bool shares_expected_failures = false;  // `expected_failures` is shared by several jobs.
  std::int64_t available_memory = 0;      // Bytes of host memory.
  std::optional<Baseline> baseline;
  std::string baseline_file;
  Tolerances tolerances;
  bool is_timed = false;  // --gate-time, which needs level replay.
  bool draws_charts = false;
  std::optional<Machine> machine;  // The job must fit it, and the gate and charts price for it.
  std::string other_replayer;      // A shell command to check in place of et_replay.
  // How the job is read and where it runs. The checks choose the path, the mode and the passes.
  ReplayRequest replay;
};

// The result of checking a third-party replayer.
struct Judgement {
  Findings failures;  // The command failed or left no usable trace. `ranks` is then empty.
  std::vector<ReplayComparison> ranks;  // Parallel to Job::ranks.
  bool is_of_one_step = false;          // The replayer ran only one of the job's profiler steps.
};

// Runs `command` in a shell, replacing {trace} with `path` and {out} with a new folder. Compares
// the traces that the command writes to that folder with those of `job`, which must be runnable.
Result<Judgement> JudgeReplayer(const std::string& command, const std::filesystem::path& path,
                                const Job& job, const JobOptions& options,
                                std::chrono::milliseconds timeout);

enum class Run : std::uint8_t {
  kProbe,
  kCompute,
  kComm,
  kCombined,
  kCombinedKept,  // Like kCombined, but without recycling storages.
  kTimed,
  kCombinedAgain,  // This and the next repeat a run, to test if it is deterministic.
  kCombinedKeptAgain
};

// The replays of one job that its checks share. Each runs on first use, and its result is cached.
class Runs {
 public:
  // `replayer` must outlive this.
  Runs(std::filesystem::path path, Job job, ConformanceOptions options, Replayer& replayer);

  const std::filesystem::path& path() const { return path_; }
  const Job& job() const { return job_; }
  // The job's findings, except those that a replay at this level will report again.
  const Findings& static_findings() const { return findings_; }
  const ConformanceOptions& options() const { return options_; }
  // Set if the machine or the request was at fault. The job then gets no verdict.
  const std::optional<Error>& error() const { return error_; }
  void Fail(Error error) { error_ = std::move(error); }

  // Returns one finding if the replay does not fit in host memory, and otherwise none.
  Findings MemoryShortage(bool recycles) const;

  // Both run the replay on first use. They return null if it cannot run, or fails and sets error().
  const JobResult* Outcome(Run run);
  const Judgement* JudgeOtherReplayer();
  // Sets time(), or returns the findings that prevented the measurement.
  const Findings& MeasureTime();

  // These only return cached results, and never start a replay.
  const JobResult* Made(Run run) const;
  const std::optional<Judgement>& judgement() const { return judgement_; }
  const std::optional<StepTime>& time() const { return time_; }
  // Empty if the job cannot run, or was loaded without JobOptions::describes_work.
  std::optional<Baseline> CurrentBaseline() const;

 private:
  bool CanRun() const;
  ReplayRequest RequestFor(Mode mode) const;
  Result<JobResult> Start(Run run);
  template <typename T>
  std::optional<T> ValueOrFail(Result<T> result);

  std::filesystem::path path_;
  Job job_;
  ConformanceOptions options_;
  Replayer& replayer_;
  Findings findings_;
  std::map<Run, std::optional<JobResult>> outcomes_;
  std::optional<Judgement> judgement_;
  std::optional<Findings> timing_findings_;
  std::optional<StepTime> time_;
  std::optional<Error> error_;
};

}  // namespace et
