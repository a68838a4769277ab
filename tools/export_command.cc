#include "export_command.h"

#include <fmt/format.h>

#include <iostream>

#include "command_line.h"
#include "et/base/text.h"
#include "et/chakra/export.h"
#include "et/chakra/job.h"
#include "et/driver/replay_job.h"
#include "et/paths/chakra_paths.h"
#include "et/report/text_report.h"
#include "kit_flags.h"

namespace et {
namespace {

int RefuseToExport(const Job& job) {
  std::cerr << FindingsText(job.findings, &job);
  const int status = Fail(TraceError("nothing was exported"));
  return job.findings.Has(Severity::kError) ? status : kExitIncomplete;
}

int WriteChakra(const ExportFlags& flags) {
  const Result<Job> job = AnalyzeJob(flags.path, flags.job, TerminalProgress("Reading"));
  if (!job.ok()) return Fail(job.error());
  if (!job->is_runnable() || job->findings.Has(Rule::kRecordedWithoutData)) {
    return RefuseToExport(*job);
  }
  chakra::ExportRequest request{.prefix = flags.output, .machine = flags.machine};
  if (flags.measures) {
    ProcessReplayer replayer({.make_progress_bar = [] { return TerminalProgress("Replaying"); }});
    const Result<JobResult> result =
        ReplayJob(*job, {.path = flags.path, .job = flags.job}, replayer);
    if (!result.ok()) return Fail(result.error());
    std::cerr << FindingsText(result->findings, &*job);
    if (!result->finished) return Fail(TraceError("the replay failed, so nothing was exported"));
    for (const RankResult& rank : result->ranks) request.replayed.push_back(rank.times.timeline);
  }
  request.on_progress = TerminalProgress("Writing");
  const Result<chakra::Exported> exported = chakra::Export(*job, flags.job, request);
  request.on_progress = nullptr;  // Erases the progress bar.
  if (!exported.ok()) return Fail(exported.error());
  std::cout << chakra::ToText(*exported, flags.output) << std::flush;
  std::cerr << FindingsText(job->findings, &*job);
  return kExitOk;
}

int WriteTraces(const ExportFlags& flags) {
  if (!FindChakraFiles(flags.path)) {
    return Fail(UsageError(flags.path.string() + " holds no Chakra file"));
  }
  const Result<Job> job = chakra::AnalyzeAnyJob(flags.path, flags.job, TerminalProgress("Reading"));
  if (!job.ok()) return Fail(job.error());
  if (!job->is_runnable()) return RefuseToExport(*job);
  if (FindJob(flags.output).ok()) {
    return Fail(UsageError(flags.output.string() + " already holds traces"));
  }
  const Status written = chakra::WriteCallsAsTraces(*job, flags.output);
  if (!written.ok()) return Fail(written.error());
  std::cout << fmt::format(
      "Wrote the collectives of {} to {}\n",
      Counted(std::ranges::count(job->ranks, std::optional<int>(), &RankDigest::like), "rank"),
      Printable(flags.output.string()));
  return kExitOk;
}

}  // namespace

CLI::App* AddExportCommand(CLI::App& app, ExportFlags& flags) {
  CLI::App& command = *app.add_subcommand(
      "export", "Write a job as Chakra files for ASTRA-sim, or their calls as traces");
  AddArgument(command, "path", flags.path, "A folder with a file for each rank");
  command
      .add_option("--format", flags.format,
                  "chakra, or pytorch for the collectives of Chakra files")
      ->required()
      ->check(CLI::IsMember({"chakra", "pytorch"}).description(""))
      ->type_name("FORMAT");
  command
      .add_option("-o,--output", flags.output,
                  "The start of PREFIX.<rank>.et, or a folder for pytorch")
      ->required()
      ->type_name("PREFIX");
  CLI::Option* const machine = AddMachineFlags(command, flags.machine);
  CLI::Option* const kineto = AddKinetoFlag(command, flags.job)->excludes(machine);
  command.add_flag("--measure", flags.measures, "Take durations from a replay on this machine")
      ->excludes(machine, kineto);
  AddJobFlags(command, flags.job);
  AddStepFlag(command, flags.job.plan);
  return &command;
}

int RunExport(const ExportFlags& flags) {
  return flags.format == "chakra" ? WriteChakra(flags) : WriteTraces(flags);
}

}  // namespace et
