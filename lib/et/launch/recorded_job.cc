#include "et/launch/recorded_job.h"

#include <fmt/format.h>
#include <sys/wait.h>
#include <unistd.h>
#include <nlohmann/json.hpp>

#include <cerrno>
#include <csignal>
#include <set>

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
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace

Result<RecordedJob> RecordJob(const RecordRequest& request, const std::filesystem::path& startup) {
  if (const Status made = MakeWritableFolder(request.folder); !made.ok()) return made.error();
  const std::string folder = std::filesystem::absolute(request.folder);
  if (ValidUtf8(folder) != folder) return UsageError("the folder's path is not UTF-8");
  for (const std::filesystem::path& stem : ListRecordings(request.folder, /*only_ours=*/true)) {
    std::error_code ignored;  // Each rank writes over its own in any case.
    for (const char* const suffix : {".json", ".notes"}) {
      std::filesystem::remove(stem.string() + suffix, ignored);
    }
  }
  const std::set<std::filesystem::path> others =
      ListRecordings(request.folder, /*only_ours=*/false);

  Environment environment = ProcessEnvironment();
  // DeepSpeed's launcher hands variables that start with PYTHON to other hosts.
  environment["PYTHON_ET_RECORD"] = nlohmann::json{
      {"folder", folder},
      {"skip", request.skip},
      {"steps", request.steps},
      {"anonymize", request.anonymizes},
      {"save_integers", request.saves_integers},
      {"hang_mode",
       request.is_hang_mode}}.dump();
  std::string& path = environment["PYTHONPATH"];
  path = startup.string() + (path.empty() ? "" : ":") + path;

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
    return UsageError(ExecuteInstead(request.command, environment).message);
  }
  RecordedJob ended{.status = AwaitPassingSignalsOn(job, signals)};
  const std::set<std::filesystem::path> noted = ListRecordings(request.folder, /*only_ours=*/true);
  ended.ranks = static_cast<int>(
      noted.empty() ? ListRecordings(request.folder, /*only_ours=*/false).size() - others.size()
                    : noted.size());
  return ended;
}

}  // namespace et
