#include <fmt/format.h>

#include <filesystem>
#include <iostream>

#include "command_line.h"
#include "et/base/files.h"
#include "et/base/limits.h"
#include "et/base/text.h"
#include "et/gate/baseline.h"
#include "et/launch/recorded_job.h"
#include "et/paths/job_paths.h"
#include "python_command.h"
#include "version.h"

namespace et {
namespace {

std::string WhatWasRecorded(const RecordRequest& request, const RecordedJob& job) {
  const std::string folder = Printable(request.folder.string());
  const FolderContents& contents = job.contents;
  if (contents.ranks > 0 && (!contents.lacks_step || job.status != 0)) {
    return fmt::format("{} has {}{}", folder, Counted(contents.ranks, "rank"),
                       contents.later_attempts == 0
                           ? ""
                           : fmt::format(", and {} in its subfolders",
                                         Counted(contents.later_attempts, "later attempt")));
  }
  std::string why = job.why_nothing;
  if (job.status != 0) {
    why = fmt::format("the job ended with status {}", job.status);
    if (contents.has_notes_before_step) {
      why += fmt::format(". If it hung, et_conformance {} finds the cause",
                         Printable(BeforeStepFolder(request.folder).string()));
    }
  } else if (why.empty()) {
    why =
        "no Python process on this host imported torch with the recorder loaded. Each rank needs "
        "PYTHONPATH and PYTHON_ET_RECORD, and no python -E, -I or -S";
  }
  if (contents.ranks > 0) return fmt::format("{} has no whole step: {}", folder, why);
  return fmt::format("nothing was recorded{}: {}",
                     contents.has_earlier_recording
                         ? fmt::format(", and {} keeps its earlier recording", folder)
                         : "",
                     why);
}

void TellOfRefusal(const std::string& address) {
  std::cerr << fmt::format(
      "et_record: the dry run kept the script from reaching {}; --allow-network permits that\n",
      address);
}

void TellOfDryRun(const DryRunEnd& end, bool allows_network) {
  (end.failure ? std::cerr : std::cout) << end.output << std::flush;
  if (end.failure) {
    std::cerr << fmt::format("et_record: rank {} ended with status {}; its output is above",
                             end.failure->rank, end.failure->status);
    if (const std::optional<int> sender = end.failure->left_out) {
      std::cerr << fmt::format(". It lacked a message from rank {}, which --ranks left out",
                               *sender);
    }
    if (!allows_network && Contains(Lowercase(end.output), "offline")) {
      std::cerr << ". A dry run downloads nothing without --allow-network";
    }
    std::cerr << '\n';
  } else if (!end.stuck.empty()) {
    std::cerr << fmt::format(
        "et_record: {} ended early, for want of a message that never came; et_conformance says "
        "why\n",
        NamedRanks(end.stuck));
  }
}

CLI::Option* AddDryRunFlags(CLI::App& app, DryRunRequest& request, std::string& ranks) {
  CLI::Option* const dry_run =
      app.add_flag("--dry-run")
          ->description("Run COMMAND as each rank in turn, with no cluster, GPU or large tensor");
  CLI::Option* const size = AddNumberFlag(app, "--world-size", request.world_size, 1,
                                          static_cast<int>(Limits().ranks), "The job's ranks")
                                ->needs(dry_run);
  app.add_option("--ranks", ranks, "Record only these, such as 0,8-11 or 0-448:64")
      ->type_name("LIST")
      ->needs(dry_run);
  AddNumberFlag(app, "--max-processes", request.most_processes, 1, request.most_processes,
                "The most ranks alive at once; by default as memory allows")
      ->needs(dry_run);
  app.add_flag("--allow-writes", request.allows_writes,
               "Let the script change real files, such as checkpoints, and signal other programs")
      ->needs(dry_run);
  app.add_flag("--allow-network", request.allows_network,
               "Let the script reach other hosts, and servers on this one")
      ->needs(dry_run);
  return dry_run->needs(size);
}

int Main(int argc, char** argv) {
  constexpr int kMostSteps = 1 << 30;
  RecordRequest request;
  CLI::App app("Runs a command, and records each rank that it starts with no change to its code.",
               "et_record");
  app.add_option("-o,--output", request.folder, "Where each rank writes its trace and notes")
      ->required()
      ->type_name("DIR");
  auto* const skip = AddNumberFlag(app, "--skip", request.skip, 0, kMostSteps,
                                   "Steps before the first that is recorded; by default 2");
  const auto set_steps = [&](const std::string& text) {
    request.steps = ParseInteger<int>(text).value_or(0);
    if (text != "all" && (request.steps < 1 || request.steps > kMostSteps)) {
      throw CLI::ValidationError("--steps", text + " is neither all nor a number from 1");
    }
  };
  auto* const steps =
      app.add_option_function<std::string>("--steps", set_steps, "Steps to record; by default 1")
          ->type_name("N|all");
  auto* const integers =
      app.add_flag("--save-integers", request.saves_integers,
                   "Also save the contents of integer inputs, such as token ids");
  app.add_flag("--anonymize", request.anonymizes, "Leave out files, lines and the job's own names")
      ->excludes(integers);
  DryRunRequest dry_run;
  std::string ranks;
  CLI::Option* const is_dry = AddDryRunFlags(app, dry_run, ranks);
  app.add_flag("--hang-mode", request.is_hang_mode,
               "Write no trace, and keep only the latest collectives, for as long as the job runs")
      ->excludes(skip, steps, integers, is_dry);
  AddArgument(app, "command", request.command, "The job, after --");
  app.positionals_at_end();
  if (const auto status = ParseFlags(app, argc, argv)) return *status;
  // CLI11 reads a word such as [64,128] as a list, so take the job's words from argv as they are.
  const auto words = std::ranges::count(app.parse_order(), app.get_option("command"));
  request.command.assign(argv + argc - words, argv + argc);
  if (app.count("--ranks") > 0) {
    Result<std::vector<int>> chosen = ParseRanks(ranks, dry_run.world_size);
    if (!chosen.ok()) return Fail(UsageError("--ranks: " + chosen.error().message));
    dry_run.ranks = *std::move(chosen);
  }
  if (is_dry->count() > 0) {
    TemporaryFolder::RemoveAllOnSignal();
    dry_run.on_refusal = TellOfRefusal;
    request.dry_run.emplace(dry_run).on_progress = TerminalProgress("Recording");
  }

  const std::optional<std::filesystem::path> package = FindPythonPackage();
  if (!package) {
    return Fail(MachineError("this et_replay has no Python package; install it with pip"));
  }
  PrintBuildNotes();
  const Result<RecordedJob> job = RecordJob(request, *package / "_startup");
  request.dry_run.reset();  // Erases the progress bar.
  if (!job.ok()) return Fail(job.error());
  if (job->dry_run) TellOfDryRun(*job->dry_run, dry_run.allows_network);
  if (job->dry_run && job->dry_run->failure) return job->status;
  std::cerr << "et_record: " << WhatWasRecorded(request, *job) << '\n';
  return job->status;
}

}  // namespace
}  // namespace et

int main(int argc, char** argv) {
  return et::GuardedMain([&] { return et::Main(argc, argv); });
}
