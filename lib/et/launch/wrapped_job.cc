#include "et/launch/recorded_job.h"

#include <fcntl.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>

#include <array>
#include <atomic>
#include <chrono>
#include <csignal>
#include <cstring>
#include <thread>

#include "et/base/descriptor.h"
#include "et/base/files.h"
#include "et/base/signals.h"
#include "et/launch/child.h"

namespace et {
namespace {

// A process cannot tell if a signal was sent to it alone or to its group. So a helper in the group,
// the witness, counts the signals that it gets. Those reached the job too, and are not forwarded.
struct Witnessed {
  std::atomic<pid_t> job = 0;
  std::array<std::atomic<int>, NSIG> counts = {};
};

[[noreturn]] void BeWitness(pid_t parent, const sigset_t& signals, Witnessed& witnessed) {
  // The witness is renamed so that `pkill et_record` misses it. It keeps its arguments, so that
  // `pkill -f train.py` hits it as well as the job.
  prctl(PR_SET_NAME, "et_witness");
  std::memset(program_invocation_name, '-', std::strlen(program_invocation_name));
  for (const int stream : {STDIN_FILENO, STDOUT_FILENO, STDERR_FILENO}) close(stream);
  prctl(PR_SET_PDEATHSIG, SIGCHLD);
  while (getppid() == parent) {
    const int signal = sigwaitinfo(&signals, nullptr);
    if (signal > 0) ++witnessed.counts.at(signal);
  }
  if (witnessed.job > 0) KillFamily(witnessed.job);
  _exit(0);
}

// Whether the witness got `signal` too. Waits briefly, as schedulers signal processes one by one.
bool WasWitnessed(int signal, const Witnessed& witnessed, int& handled) {
  constexpr int kGraceMs = 250;
  const std::atomic<int>& count = witnessed.counts.at(signal);
  for (int ms = 0; ms < kGraceMs && count == handled; ++ms) {
    std::this_thread::sleep_for(std::chrono::milliseconds(1));
  }
  if (count == handled) return false;
  // The `timeout` command signals its child and then the group, so drop a pending second copy.
  sigset_t same;
  sigemptyset(&same);
  sigaddset(&same, signal);
  const timespec at_once = {};
  sigtimedwait(&same, nullptr, &at_once);
  handled = count;
  return true;
}

int WaitAndForwardSignals(pid_t job, const sigset_t& signals, const Witnessed& witnessed,
                          const std::function<void()>& on_poll) {
  constexpr timespec kPause = {.tv_nsec = 200'000'000};
  std::array<int, NSIG> handled = {};
  int status = 0;
  while (waitpid(job, &status, WNOHANG) == 0) {
    const int signal = sigtimedwait(&signals, nullptr, &kPause);
    on_poll();
    if (signal <= 0 || signal == SIGCHLD) continue;
    if (getpgid(job) != getpgrp() || !WasWitnessed(signal, witnessed, handled.at(signal))) {
      kill(job, signal);
    }
  }
  return ShellStatus(status);
}

// Forks and execs `command`. A pipe reports the outcome: exec closes it, or it carries the error.
Result<pid_t> StartJob(const std::vector<std::string>& command, const Environment& environment,
                       const sigset_t& mask, Witnessed& witnessed) {
  std::array<int, 2> ends = {};
  const pid_t job = pipe2(ends.data(), O_CLOEXEC) == 0 ? fork() : -1;
  if (job < 0) return MachineError("cannot start the job: " + SystemReason());
  if (job == 0) {
    witnessed.job = getpid();
    pthread_sigmask(SIG_SETMASK, &mask, nullptr);
    std::signal(SIGPIPE, SIG_DFL);
    const std::string why = ExecuteInstead(command, environment).message;
    _exit(write(ends[1], why.data(), why.size()) < 0 ? 126 : 127);
  }
  close(ends[1]);
  const Descriptor link(ends[0]);
  std::string why(4096, '\0');
  why.resize(std::max<ssize_t>(read(link.get(), why.data(), why.size()), 0));
  if (why.empty()) return job;
  waitpid(job, nullptr, 0);
  return UsageError(why);
}

}  // namespace

Result<int> RunWrappedJob(const std::vector<std::string>& command, const Environment& environment,
                          const std::function<void()>& on_poll) {
  sigset_t signals;
  sigset_t before;
  sigfillset(&signals);
  // Job control signals stay unblocked, because a shell must see this process stop with the job.
  for (const int each : {SIGTSTP, SIGTTIN, SIGTTOU, SIGCONT}) sigdelset(&signals, each);
  std::signal(SIGCHLD, SIG_DFL);
  pthread_sigmask(SIG_BLOCK, &signals, &before);
  void* const shared =
      mmap(nullptr, sizeof(Witnessed), PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
  const pid_t parent = getpid();
  const pid_t witness = shared != MAP_FAILED ? fork() : -1;
  if (witness < 0) return MachineError("cannot start the job: " + SystemReason());
  auto& witnessed = *static_cast<Witnessed*>(shared);  // mmap fills it with zeros.
  if (witness == 0) BeWitness(parent, signals, witnessed);
  Result<int> status = StartJob(command, environment, before, witnessed);
  if (status.ok()) status = WaitAndForwardSignals(*status, signals, witnessed, on_poll);
  kill(witness, SIGKILL);
  waitpid(witness, nullptr, 0);
  munmap(shared, sizeof(Witnessed));
  return status;
}

}  // namespace et
