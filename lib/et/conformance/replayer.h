#ifndef ET_CONFORMANCE_REPLAYER_H_
#define ET_CONFORMANCE_REPLAYER_H_

#include <chrono>
#include <filesystem>
#include <functional>
#include <optional>
#include <string>
#include <vector>

#include "et/launch/supervisor.h"
#include "et/plan/options.h"
#include "et/rules/job_analysis.h"

namespace et {

// One verifying pass over all steps of a job, or several timed ones that verify nothing.
struct ReplayOrder {
  Mode mode = Mode::kFull;
  bool recycles = true;
  bool probes = false;
  bool is_timed = false;
  std::optional<std::filesystem::path> record_into;
};

// How the judge gets a job replayed. It is in other processes, so that the judge outlives it.
class Replayer {
 public:
  virtual ~Replayer() = default;

  virtual Result<RunOutcome> Run(const JobAnalysis& job, const std::filesystem::path& path,
                                 const ReplayOrder& order) = 0;
  // Whether the ranks share this machine's memory and temporary folder.
  virtual bool is_local() const = 0;
};

// Runs the et_replay program, as local ranks or through a cluster's launcher.
class ProgramReplayer : public Replayer {
 public:
  struct Options {
    std::string program;
    std::vector<std::string> flags;  // Added to every run.
    std::string launcher;            // A shell command such as "srun -n 16"; empty for local ranks.
    std::chrono::milliseconds timeout = std::chrono::minutes(10);
    std::function<ProgressCallback()> make_progress_bar;
  };

  explicit ProgramReplayer(Options options) : options_(std::move(options)) {}

  Result<RunOutcome> Run(const JobAnalysis& job, const std::filesystem::path& path,
                         const ReplayOrder& order) override;
  bool is_local() const override { return options_.launcher.empty(); }

 private:
  Result<RunOutcome> RunThroughLauncher(std::vector<std::string> command) const;

  Options options_;
};

}  // namespace et

#endif  // ET_CONFORMANCE_REPLAYER_H_
