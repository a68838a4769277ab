#include "export_command.h"

#include <fmt/format.h>

#include <iostream>

#include "command_line.h"
#include "et/base/text.h"
#include "et/chakra/export.h"
#include "et/chakra/job.h"
#include "et/driver/replay_job.h"
#include "et/report/text_report.h"
#include "kit_flags.h"

namespace et {
namespace {

int RefuseToExport(const Job& job) {
  std::cerr << FindingsText(job.findings, &job);
  const int status = Fail(TraceError("nothing was exported"));
  return job.findings.Has(Severity::kError) ? status : kExitIncomplete;
}

}  // namespace

ExportCommand::ExportCommand(CLI::App& app)
    : command_(app.add_subcommand(
          "export", "Write a job as Chakra files for ASTRA-sim, or their calls as traces")) {
  command_->add_option("path", path_, "A folder with a file for each rank")
      ->required()
      ->type_name("");
  command_
      ->add_option("--format", format_, "chakra, or pytorch for the collectives of Chakra files")
      ->required()
      ->check(CLI::IsMember({"chakra", "pytorch"}).description(""))
      ->type_name("FORMAT");
  command_
      ->add_option("-o,--output", output_, "The start of PREFIX.<rank>.et, or a folder for pytorch")
      ->required()
      ->type_name("PREFIX");
  CLI::Option* const machine = AddMachineFlags(*command_, machine_);
  CLI::Option* const kineto = AddKinetoFlag(*command_, job_)->excludes(machine);
  command_->add_flag("--measure", measures_, "Take durations from a replay on this machine")
      ->excludes(machine, kineto);
  AddJobFlags(*command_, job_);
  AddStepFlag(*command_, job_.plan);
}

int ExportCommand::Run() const { return format_ == "chakra" ? WriteChakra() : WriteTraces(); }

int ExportCommand::WriteChakra() const {
  const Result<Job> job = AnalyzeJob(path_, job_, TerminalProgress("Reading"));
  if (!job.ok()) return Fail(job.error());
  if (!job->is_runnable() || job->findings.Has(Rule::kRecordedWithoutData)) {
    return RefuseToExport(*job);
  }
  chakra::ExportRequest request{.prefix = output_, .machine = machine_};
  if (measures_) {
    ProcessReplayer replayer({.make_progress_bar = [] { return TerminalProgress("Replaying"); }});
    const Result<JobResult> result = ReplayJob(*job, {.path = path_, .job = job_}, replayer);
    if (!result.ok()) return Fail(result.error());
    std::cerr << FindingsText(result->findings, &*job);
    if (!result->finished) return Fail(TraceError("the replay failed, so nothing was exported"));
    for (const RankResult& rank : result->ranks) request.replayed.push_back(rank.times.timeline);
  }
  request.on_progress = TerminalProgress("Writing");
  const Result<chakra::Exported> exported = chakra::Export(*job, job_, request);
  request.on_progress = nullptr;  // Which erases the bar.
  if (!exported.ok()) return Fail(exported.error());
  std::cout << chakra::ToText(*exported, output_) << std::flush;
  std::cerr << FindingsText(job->findings, &*job);
  return kExitOk;
}

int ExportCommand::WriteTraces() const {
  if (!FindChakraFiles(path_)) return Fail(UsageError(path_.string() + " holds no Chakra file"));
  const Result<Job> job = chakra::AnalyzeAnyJob(path_, job_, TerminalProgress("Reading"));
  if (!job.ok()) return Fail(job.error());
  if (!job->is_runnable()) return RefuseToExport(*job);
  if (FindJob(output_).ok()) return Fail(UsageError(output_.string() + " already holds traces"));
  const Status written = chakra::WriteCallsAsTraces(*job, output_);
  if (!written.ok()) return Fail(written.error());
  std::cout << fmt::format(
      "Wrote the collectives of {} to {}\n",
      Counted(std::ranges::count(job->ranks, std::optional<int>(), &RankDigest::like), "rank"),
      Printable(output_.string()));
  return kExitOk;
}

}  // namespace et
