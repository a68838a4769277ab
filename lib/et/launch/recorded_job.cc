#include "et/launch/recorded_job.h"

#include <fmt/format.h>
#include <fmt/ranges.h>
#include <sys/wait.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <cerrno>
#include <csignal>
#include <set>
#include <span>

#include "et/base/files.h"
#include "et/base/text.h"
#include "et/launch/child.h"

namespace et {
namespace {

// With `only_ours`, a trace counts only if it has notes.
std::set<std::filesystem::path> ListRecordings(const std::filesystem::path& folder,
                                               bool only_ours) {
  std::set<std::filesystem::path> stems;
  std::error_code ignored;
  for (std::filesystem::path file : std::filesystem::directory_iterator(folder, ignored)) {
    const std::string stem = file.stem().string();
    if (stem.starts_with("rank-") && ParseInteger<int>(stem.substr(5)) &&
        (file.extension() == ".notes" || (!only_ours && file.extension() == ".json"))) {
      stems.insert(file.replace_extension());
    }
  }
  return stems;
}

// A terminal signals the job itself, and any other sender means the job too.
int AwaitPassingSignalsOn(pid_t job, const sigset_t& signals) {
  int status = 0;
  while (waitpid(job, &status, WNOHANG) == 0) {
    siginfo_t sent = {};
    if (sigwaitinfo(&signals, &sent) > 0 && sent.si_signo != SIGCHLD && sent.si_code != SI_KERNEL) {
      kill(job, sent.si_signo);
    }
  }
  return ShellStatus(status);
}

void RemoveRecording(const std::filesystem::path& stem) {
  std::error_code ignored;  // Each rank writes over its own in any case.
  for (const char* const suffix : {".json", ".notes"}) {
    std::filesystem::remove(stem.string() + suffix, ignored);
  }
}

// DeepSpeed's launcher hands variables that start with PYTHON to other hosts. It pastes their
// values into a shell command or joins them with commas, as users do for ssh and srun, so the
// settings go as hexadecimal digits.
Environment EnvironmentFor(const nlohmann::json& settings, const std::filesystem::path& startup) {
  const std::string text = settings.dump();
  Environment environment = ProcessEnvironment();
  environment["PYTHON_ET_RECORD"] =
      fmt::format("{:02x}", fmt::join(std::as_bytes(std::span(text)), ""));
  std::string& path = environment["PYTHONPATH"];
  path = startup.string() + (path.empty() ? "" : ":") + path;
  return environment;
}

Result<RecordedJob> RunWholeJob(const std::vector<std::string>& command,
                                const Environment& environment) {
  sigset_t signals;
  sigset_t before;
  sigemptyset(&signals);
  for (const int each : {SIGCHLD, SIGINT, SIGTERM, SIGHUP, SIGQUIT, SIGUSR1, SIGUSR2}) {
    sigaddset(&signals, each);
  }
  std::signal(SIGCHLD, SIG_DFL);
  pthread_sigmask(SIG_BLOCK, &signals, &before);
  const pid_t job = fork();
  if (job < 0) return MachineError("cannot start the job: " + SystemReason());
  if (job == 0) {
    pthread_sigmask(SIG_SETMASK, &before, nullptr);
    std::signal(SIGPIPE, SIG_DFL);
    return UsageError(ExecuteInstead(command, environment).message);
  }
  return RecordedJob{.status = AwaitPassingSignalsOn(job, signals)};
}

Result<RecordedJob> RunDry(const RecordRequest& request, const DryRunRequest& dry_run,
                           nlohmann::json settings, const std::filesystem::path& startup) {
  const Result<TemporaryFolder> log = TemporaryFolder::Create();
  if (!log.ok()) return log.error();
  settings["dry_run"] = {
      {"log", log->path().string()},
      {"world_size", dry_run.world_size},
      {"some_ranks", !dry_run.ranks.empty() && std::ssize(dry_run.ranks) < dry_run.world_size}};
  Result<DryRunEnd> end =
      RunRanksAlone(dry_run, request.command, EnvironmentFor(settings, startup), log->path());
  if (!end.ok()) return end.error();
  const RankFailed failure = end->failure.value_or(RankFailed());
  for (const int rank : failure.stopped) {
    RemoveRecording(request.folder / fmt::format("rank-{}", rank));
  }
  return RecordedJob{.status = failure.status, .dry_run = *std::move(end)};
}

}  // namespace

Result<RecordedJob> RecordJob(const RecordRequest& request, const std::filesystem::path& startup) {
  if (const Status made = MakeWritableFolder(request.folder); !made.ok()) return made.error();
  const std::string folder = std::filesystem::absolute(request.folder);
  if (ValidUtf8(folder) != folder) return UsageError("the folder's path is not UTF-8");
  std::ranges::for_each(ListRecordings(request.folder, /*only_ours=*/true), RemoveRecording);
  const std::set<std::filesystem::path> others =
      ListRecordings(request.folder, /*only_ours=*/false);
  const nlohmann::json settings = {{"folder", folder},
                                   {"skip", request.skip},
                                   {"steps", request.steps},
                                   {"anonymize", request.anonymizes},
                                   {"save_integers", request.saves_integers},
                                   {"hang_mode", request.is_hang_mode}};
  Result<RecordedJob> job = request.dry_run
                                ? RunDry(request, *request.dry_run, settings, startup)
                                : RunWholeJob(request.command, EnvironmentFor(settings, startup));
  if (!job.ok()) return job;
  const std::set<std::filesystem::path> noted = ListRecordings(request.folder, /*only_ours=*/true);
  job->ranks = static_cast<int>(
      noted.empty() ? ListRecordings(request.folder, /*only_ours=*/false).size() - others.size()
                    : noted.size());
  return job;
}

}  // namespace et
