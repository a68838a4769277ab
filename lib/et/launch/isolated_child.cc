#include "et/launch/rank_processes.h"

#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <cerrno>
#include <csignal>
#include <fstream>

#include "et/base/files.h"
#include "et/base/text.h"

namespace et {
namespace {

int FailInChild(const Error& error) {
  WriteAll(STDERR_FILENO, error.message + '\n');
  return 127;
}

Result<std::unique_ptr<Child>> StartTracer(const std::string& name, const Isolation& isolation,
                                           const std::function<int()>& job) {
  return Child::Start({name}, {}, std::nullopt, Descriptor(), [&](const Environment&) {
    prctl(PR_SET_PDEATHSIG, SIGKILL);
    // Reset the inherited signal handlers: they rely on a thread that does not survive the fork.
    for (const int signal : {SIGHUP, SIGINT, SIGPIPE, SIGQUIT, SIGTERM}) {
      std::signal(signal, SIG_DFL);
    }
    const Result<int> status = RunIsolated(isolation, job);
    return status.ok() ? *status : FailInChild(status.error());
  });
}

// Connects to an unbound socket. The tracer refuses with ENETUNREACH; the kernel's error differs.
bool IsNetworkGuarded() {
  const Descriptor own(socket(AF_UNIX, SOCK_DGRAM | SOCK_CLOEXEC, 0));
  const sockaddr_un nameless = {.sun_family = AF_UNIX};
  return connect(own.get(), reinterpret_cast<const sockaddr*>(&nameless), sizeof nameless) != 0 &&
         errno == ENETUNREACH;
}

}  // namespace

Status PrepareAndTry(const Isolation& isolation) {
  if (!isolation.guards_files && !isolation.guards_network) return Ok();
  // The trial has its own scratch folder, so that the job does not see what it changed.
  Isolation trial = isolation;
  trial.scratch /= "trial";
  std::filesystem::create_directory(trial.scratch);
  for (const Isolation& each : {isolation, trial}) {
    if (Status prepared = Prepare(each); !prepared.ok()) return prepared;
  }
  const std::filesystem::path probe = trial.scratch / "probe";
  std::ofstream(probe) << "real";
  const Result<std::unique_ptr<Child>> child = StartTracer("a trial", trial, [&] {
    const bool has_removed = unlink(probe.c_str()) == 0 && access(probe.c_str(), F_OK) != 0;
    return has_removed && (!trial.guards_network || IsNetworkGuarded()) ? 0 : 1;
  });
  if (!child.ok()) return child.error();
  (*child)->Wait();
  if ((*child)->succeeded() && std::filesystem::exists(probe) == trial.guards_files) return Ok();
  const std::string why(FirstLine((*child)->Output()));
  return MachineError(why.empty() ? "a trial of the guards failed" : why);
}

Result<std::unique_ptr<Child>> StartIsolated(const std::vector<std::string>& command,
                                             const Environment& environment,
                                             const Isolation& isolation) {
  if (!isolation.guards_files && !isolation.guards_network) {
    return Child::Start(command, environment, std::nullopt);
  }
  return StartTracer(command.front(), isolation,
                     [&] { return FailInChild(ExecuteInstead(command, environment)); });
}

}  // namespace et
