#pragma once

#include "et/conformance/options.h"
#include "et/conformance/other_replayer.h"
#include "et/driver/replayer.h"

namespace et {

enum class Run : std::uint8_t {
  kProbe,
  kCompute,
  kComm,
  kCombined,
  kCombinedKept,  // Without recycling storages.
  kTimed,
  kCombinedAgain,  // The last two are repeats, to tell whether results are deterministic.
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
  // A fault of the machine or the request, after which there is no verdict.
  const std::optional<Error>& error() const { return error_; }
  void Fail(Error error) { error_ = std::move(error); }

  // One finding if the replay does not fit in host memory, otherwise none.
  Findings MemoryShortage(bool recycles) const;

  // Both return null if the replay cannot be started or sets error().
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
