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
  kCombinedAgain,
  kCombinedKeptAgain
};

// The replays of one job that its checks draw on. Each is made when it is first asked for, and
// never twice.
class Runs {
 public:
  // `replayer` must outlive this.
  Runs(std::filesystem::path path, Job job, ConformanceOptions options, Replayer& replayer);

  const std::filesystem::path& path() const { return path_; }
  const Job& job() const { return job_; }
  // The job's findings, less those that a run at this level reports itself.
  const Findings& static_findings() const { return findings_; }
  const ConformanceOptions& options() const { return options_; }
  // A fault of the machine or the request, after which there is no verdict.
  const std::optional<Error>& error() const { return error_; }
  void Fail(Error error) { error_ = std::move(error); }

  std::optional<Finding> MemoryShortage(bool recycles) const;

  // Both are null if the run cannot be made, or came to an error.
  const JobResult* Outcome(Run run);
  const Judgement* JudgeOtherReplayer();
  // Sets time(), or returns the findings that stood in the way.
  const Findings& MeasureTime();

  // These start nothing.
  const JobResult* Made(Run run) const;
  const std::optional<Judgement>& judgement() const { return judgement_; }
  const std::optional<StepTime>& time() const { return time_; }
  // Empty if the job cannot run, or was loaded without its work.
  std::optional<Baseline> CurrentBaseline() const;

 private:
  bool CanRun() const;
  ReplayRequest RequestFor(Mode mode) const;
  Result<JobResult> Start(Run run);
  template <typename T>
  std::optional<T> Keep(Result<T> result);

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
