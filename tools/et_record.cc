#include <fmt/format.h>
#include <unistd.h>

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

std::string WhatWasRecorded(const RecordRequest& request, const RecordedJob& job, int world_size) {
  const std::string folder = Printable(request.folder.string());
  const FolderContents& contents = job.contents;
  if (contents.ranks > 0 && (!contents.lacks_step || job.status != 0)) {
    return fmt::format("{} has {}{}", folder,
                       contents.ranks < world_size
                           ? fmt::format("{} of the job's {} ranks", contents.ranks, world_size)
                           : Counted(contents.ranks, "rank"),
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

void TellOfSlowRank(const SlowRank& slow) {
  std::cerr << fmt::format("et_record: rank {} has spent {} s in step {}{}\n", slow.rank,
                           slow.seconds, slow.step,
                           slow.place.empty() ? "" : ", and is at " + Printable(slow.place));
}

// A progress bar may be on the terminal's last line. It is drawn again below the new one.
void ShowOutput(std::string_view line) {
  static const bool kHasBar = isatty(STDERR_FILENO) != 0 && isatty(STDOUT_FILENO) != 0;
  std::cout << (kHasBar ? "\r\x1b[K" : "") << line << std::flush;
}

bool AreOutputsTheSame() {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/fd/1", ignored) ==
         std::filesystem::read_symlink("/proc/self/fd/2", ignored);
}

void TellOfDryRun(const DryRunEnd& end, bool allows_network) {
  if (const std::optional<RankFailed>& failure = end.failure) {
    if (!failure->was_shown || !AreOutputsTheSame()) std::cerr << failure->output;
    std::cerr << fmt::format("et_record: rank {} ended with status {}; its output is above",
                             failure->rank, failure->status);
    if (failure->was_rerun) {
      std::cerr << ". For lack of room it was run again, and saw the files of its first run";
    }
    constexpr std::size_t kErrorBytes = 1000;
    const std::string& output = failure->output;
    if (!allows_network &&
        Contains(Lowercase(output.substr(output.size() - std::min(output.size(), kErrorBytes))),
                 "offline")) {
      std::cerr << ". A dry run downloads nothing without --allow-network";
    }
    std::cerr << '\n';
  } else if (!end.stuck.empty()) {
    std::cerr << fmt::format(
        "et_record: {} ended early, waiting for a message that never came; et_conformance says "
        "why\n",
        NamedRanks(end.stuck));
  }
}

struct DryRunFlags {
  DryRunRequest request;
  std::optional<std::string> ranks;
  std::optional<std::string> traced_ranks;
  std::string machine = request.machine.name;
};

Result<DryRunRequest> RequestOf(const DryRunFlags& flags) {
  DryRunRequest request = flags.request;
  for (const auto& [name, list, ranks] :
       {std::tuple("--ranks", &flags.ranks, &request.ranks),
        std::tuple("--trace-ranks", &flags.traced_ranks, &request.traced_ranks)}) {
    if (!list->has_value()) continue;
    Result<std::vector<int>> chosen = ParseRanks(list->value_or(""), request.world_size);
    if (!chosen.ok()) return UsageError(fmt::format("{}: {}", name, chosen.error().message));
    *ranks = *std::move(chosen);
  }
  if (!request.ranks.empty() && !std::ranges::includes(request.ranks, request.traced_ranks)) {
    return UsageError("--trace-ranks has a rank that --ranks leaves out");
  }
  const Result<Machine> machine = FindMachine(flags.machine);
  if (!machine.ok()) return UsageError("--machine: " + machine.error().message);
  const MachineFigures& figures = machine->figures;
  if (!machine->is_gpu ||
      figures.memory_gib * figures.compute_capability * figures.multiprocessors == 0) {
    return UsageError(fmt::format(
        "--machine: a dry run needs a GPU with memory_gib, compute_capability and multiprocessors, "
        "which {} is not",
        Printable(flags.machine)));
  }
  request.machine = *machine;
  request.task = FindDryRunTask(ProcessEnvironment());
  request.on_output = ShowOutput;
  request.on_refusal = TellOfRefusal;
  request.on_slow_rank = TellOfSlowRank;
  request.on_progress = TerminalProgress("Recording");
  return request;
}

constexpr int kMostSteps = 1 << 30;

CLI::Option* AddDryRunFlags(CLI::App& app, DryRunFlags& flags) {
  DryRunRequest& request = flags.request;
  CLI::Option* const dry_run = app.add_flag("--dry-run")
                                   ->description(
                                       "Run COMMAND once for each rank, without a cluster, a GPU "
                                       "or the memory of large tensors");
  CLI::Option* const size = AddNumberFlag(app, "--world-size", request.world_size, 1,
                                          static_cast<int>(Limits().ranks), "The number of ranks")
                                ->needs(dry_run);
  app.add_option("--ranks", flags.ranks, "Run only these ranks, such as 0,8-11 or 0-448:64")
      ->type_name("LIST")
      ->needs(dry_run);
  app.add_option("--trace-ranks", flags.traced_ranks,
                 "Run and check all ranks, but trace only these")
      ->type_name("LIST")
      ->needs(dry_run);
  AddNumberFlag(app, "--check-steps", request.check_steps, 1, kMostSteps,
                "Check the collectives and memory of this many steps, and what follows the last")
      ->needs(dry_run);
  app.add_option(
         "--machine", flags.machine,
         "The GPU that the script sees and that the job must fit; by default it sees an a100")
      ->each([&request](const std::string&) { request.is_machine_named = true; })
      ->type_name("NAME|FILE")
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
  RecordRequest request;
  CLI::App app("Runs a command, and records each rank that it starts with no change to its code.",
               "et_record");
  app.add_option("-o,--output", request.folder, "Where each rank writes its trace and notes")
      ->required()
      ->type_name("DIR");
  auto* const skip = AddNumberFlag(app, "--skip", request.skip, 0, kMostSteps,
                                   "Steps to skip before recording; by default 2");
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
  app.add_flag("--anonymize", request.anonymizes,
               "Leave out file names, lines, labels and module names")
      ->excludes(integers);
  app.add_flag("--gzip", request.zips, "Compress each trace as it is written");
  DryRunFlags dry_run;
  CLI::Option* const is_dry = AddDryRunFlags(app, dry_run);
  app.add_flag("--hang-mode", request.is_hang_mode,
               "Write no trace, and keep only the latest collectives, for as long as the job runs")
      ->excludes(skip, steps, integers, is_dry);
  AddArgument(app, "command", request.command, "The job, after --");
  app.positionals_at_end();
  if (const auto status = ParseFlags(app, argc, argv)) return *status;
  // CLI11 reads a word such as [64,128] as a list, so take the job's words from argv as they are.
  const auto words = std::ranges::count(app.parse_order(), app.get_option("command"));
  request.command.assign(argv + argc - words, argv + argc);
  if (is_dry->count() > 0) {
    TemporaryFolder::RemoveAllOnSignal();
    Result<DryRunRequest> wanted = RequestOf(dry_run);
    if (!wanted.ok()) return Fail(wanted.error());
    request.dry_run = *std::move(wanted);
  }

  const std::optional<std::filesystem::path> package = FindPythonPackage();
  if (!package) {
    return Fail(MachineError("this et_replay has no Python package; install it with pip"));
  }
  PrintBuildNotes();
  const Result<RecordedJob> job = RecordJob(request, *package / "_startup");
  request.dry_run.reset();  // Erases the progress bar.
  if (!job.ok()) return Fail(job.error());
  if (job->dry_run) TellOfDryRun(*job->dry_run, dry_run.request.allows_network);
  if (job->dry_run && job->dry_run->failure) return job->status;
  if (job->dry_run) {
    std::cerr << "et_record: the simulated GPU was " << Printable(dry_run.machine)
              << " (set by --machine)\n";
  }
  std::cerr << "et_record: " << WhatWasRecorded(request, *job, dry_run.request.world_size) << '\n';
  return job->status;
}

}  // namespace
}  // namespace et

int main(int argc, char** argv) {
  return et::GuardedMain([&] { return et::Main(argc, argv); });
}
