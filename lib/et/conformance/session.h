#ifndef ET_CONFORMANCE_SESSION_H_
#define ET_CONFORMANCE_SESSION_H_

#include <filesystem>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "et/base/files.h"
#include "et/conformance/certificate.h"
#include "et/conformance/expected_failures.h"
#include "et/conformance/other_replayer.h"
#include "et/driver/replayer.h"
#include "et/rules/job_analysis.h"

namespace et {

struct Baseline {
  std::string file;
  JobSummary summary;
};

struct ConformanceOptions {
  Level level = Level::kReplay;
  bool is_strict = false;
  std::vector<ExpectedFailure> expected_failures;
  bool shares_expected_failures = false;  // An entry may then be meant for another job.
  std::int64_t available_memory = 0;
  std::optional<Baseline> baseline;
  Tolerances tolerances;
  bool is_timed = false;           // At level replay.
  std::optional<Machine> machine;  // That of the profiles, if the job is to be drawn and explained.
  std::string other_replayer;      // A command to judge, in the place of our own replay.
  // How the job is read and where it runs. The path, mode and passes are the checks' to choose.
  ReplayRequest replay;
};

// The runs that the replay checks draw on.
enum class Run : std::uint8_t {
  kProbe,
  kCompute,
  kComm,
  kCombined,
  kCombinedKept,
  kTimed,
  kCombinedAgain,
  kCombinedKeptAgain
};

// The certification of one job. Checks may be asked for in any order, or not at all: each starts
// the runs it needs, and no run happens twice.
class Session {
 public:
  // `replayer` must outlive the session. Baselines and charts need the job's `profiles`.
  Session(std::filesystem::path path, JobAnalysis job, ConformanceOptions options,
          Replayer& replayer, std::vector<RankProfile> profiles = {});

  // "Suite.Name" of each check at the session's level, in order.
  std::vector<std::string> CheckNames() const;
  CheckResult RunCheck(const std::string& name);

  // Fails if the machine or the request was at fault, so that there is no verdict.
  Result<Certificate> Conclude() const;

  // Empty without profiles, or if the job cannot run.
  const std::optional<JobSummary>& summary() const { return summary_; }

  // For the checks.
  const std::filesystem::path& path() const { return path_; }
  const JobAnalysis& job() const { return job_; }
  bool has_collectives() const;
  bool has_kineto_traces() const;
  std::optional<Finding> MemoryShortage(bool recycles) const;
  // Null if the run cannot be made, or came to an error.
  const JobResult* Outcome(Run run);
  std::optional<std::filesystem::path> recording_folder() const;
  // The same for the other replayer's run.
  const Judgement* JudgeOtherReplayer();
  // Notes how many of each rank's collectives were right; the worst run counts.
  void NoteVerified(const std::vector<std::int64_t>& counts);
  // Gives the summary its time, or returns the findings that stood in the way.
  const Findings& MeasureTime();
  // Empty if there is nothing to compare, or no time where one is asked for.
  const std::optional<Difference>& CompareWithBaseline();

 private:
  bool IsHopeless() const;
  ReplayRequest RequestFor(Mode mode) const;
  Result<JobResult> Start(Run run);
  bool IsNewToBaseline(const Finding& finding) const;
  bool IsExpected(const Finding& finding) const;
  void AddKitFindings(Certificate& certificate) const;
  void GatherAssumptions(Certificate& certificate) const;
  void AddRanks(Certificate& certificate) const;
  void AddFigures(Certificate& certificate) const;
  void ApplyBaseline(Certificate& certificate) const;
  void DecideVerdict(Certificate& certificate) const;

  std::filesystem::path path_;
  JobAnalysis job_;
  ConformanceOptions options_;
  Replayer& replayer_;
  std::map<Run, std::optional<JobResult>> outcomes_;
  std::optional<TemporaryFolder> recordings_;
  std::optional<Judgement> judgement_;
  std::map<std::string, CheckResult> results_;
  Findings replay_findings_;
  std::map<std::string, Assumptions> assumptions_;  // By check.
  std::vector<std::int64_t> verified_;
  std::optional<Error> error_;
  std::vector<RankProfile> profiles_;
  std::optional<Traffic> traffic_;
  std::optional<JobSummary> summary_;
  std::optional<Estimate> estimate_;
  std::optional<Findings> timing_findings_;
  std::optional<Difference> difference_;
};

}  // namespace et

#endif  // ET_CONFORMANCE_SESSION_H_
