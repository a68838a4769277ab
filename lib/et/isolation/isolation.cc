#include "et/isolation/isolation.h"

#include <sys/mman.h>
#include <sys/ptrace.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <sys/wait.h>

#include <array>
#include <climits>
#include <csignal>
#include <optional>
#include <tuple>
#include <unordered_map>
#include <unordered_set>

#include "et/base/signals.h"
#include "et/isolation/call_guard.h"
#include "et/isolation/system_errors.h"

namespace et {
namespace {

// Traces every thread of a job, and applies the CallGuard's decisions.
class Tracer {
 public:
  explicit Tracer(const Isolation& isolation) : guard_(isolation) {}

  int Run(pid_t job) {
    for (int status = 0;;) {
      const pid_t thread = waitpid(-1, &status, __WALL);
      if (thread < 0) {
        Require(errno == EINTR);
      } else if (WIFSTOPPED(status)) {
        job_threads_.insert(thread);
        Resume(thread, status);
      } else if (thread == job) {
        return ShellStatus(status);
      } else {
        threads_.erase(thread);
      }
    }
  }

 private:
  // Replacement paths are written to a buffer that the tracer maps into the job. They cannot go
  // below the stack pointer, because a goroutine's stack has no room there.
  static constexpr std::size_t kBufferBytes = 4 * PATH_MAX;

  struct Thread {
    std::uint64_t buffer = 0;
    std::optional<Tracee> at_start;  // The registers at the start of the call in progress.
    bool is_mapping_buffer = false;
  };

  void Resume(pid_t thread, int status) {
    constexpr int kCallEnd = SIGTRAP | 0x80;
    const int signal = WSTOPSIG(status);
    const int event = status >> 16;
    auto request = PTRACE_CONT;
    try {
      if (event == PTRACE_EVENT_SECCOMP) {
        Begin(Tracee(thread));
        if (threads_[thread].at_start) request = PTRACE_SYSCALL;
      } else if (signal == kCallEnd) {
        End(Tracee(thread));
      } else if (event == PTRACE_EVENT_EXEC) {
        threads_.erase(thread);
      } else if (event == PTRACE_EVENT_STOP && signal != SIGTRAP) {
        request = PTRACE_LISTEN;
      } else if (event != 0 && event != PTRACE_EVENT_STOP) {
        std::uint64_t child = 0;
        ptrace(PTRACE_GETEVENTMSG, thread, nullptr, &child);
        job_threads_.insert(static_cast<pid_t>(child));
      }
    } catch (const std::system_error&) {
      // The thread has probably exited. If not, kill it so that its call cannot run unchecked.
      kill(thread, SIGKILL);
    }
    ptrace(request, thread, nullptr, std::intptr_t{event == 0 && signal != kCallEnd ? signal : 0});
  }

  void Begin(Tracee call) {
    const Tracee at_start = call;
    Thread& thread = threads_[call.thread()];
    try {
      if (call.number() == SYS_kill) RequireOwnProcess(call);
      const CallChange change = guard_.Judge(call);
      if (change.is_skipped) return Skip(call, 0);
      if (change.replacements.empty() && call.number() != SYS_getcwd) return;
      if (thread.buffer == 0) {
        MapBuffer(call);
        thread.is_mapping_buffer = true;
      } else {
        Replace(call, change, thread.buffer);
      }
      thread.at_start = at_start;
    } catch (const std::system_error& error) {
      Skip(at_start, -error.code().value());
    }
  }

  // The job may signal only its own processes. A script that cleans up with pkill could otherwise
  // kill a real job.
  void RequireOwnProcess(const Tracee& call) const {
    const int target = std::abs(static_cast<int>(call.argument(0)));
    const bool only_checks_existence = static_cast<int>(call.argument(1)) == 0;
    if (target != 0 && !only_checks_existence && !job_threads_.contains(target)) FailCall(EPERM);
  }

  static void Skip(Tracee call, std::int64_t result) {
    call.SetResult(result);
    call.StoreWithNumber(-1);
  }

  static void MapBuffer(Tracee& call) {
    const std::array<std::int64_t, Tracee::kArguments> arguments = {
        0, kBufferBytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0};
    for (int i = 0; i < Tracee::kArguments; ++i) call.SetArgument(i, arguments.at(i));
    call.StoreWithNumber(SYS_mmap);
  }

  static void Replace(Tracee& call, const CallChange& change, std::uint64_t address) {
    for (const CallChange::Replacement& each : change.replacements) {
      if (each.bytes.size() > PATH_MAX) FailCall(ENAMETOOLONG);
      call.Write(address, each.bytes);
      call.SetArgument(each.argument, address);
      if (each.has_size) call.SetArgument(each.argument + 1, each.bytes.size());
      address += PATH_MAX;
    }
    call.Store();
  }

  // Restores the argument registers, because compiled code expects a system call to preserve them.
  void End(const Tracee& call) {
    Thread& thread = threads_[call.thread()];
    if (!thread.at_start) return;
    Tracee restored = *std::exchange(thread.at_start, std::nullopt);
    const std::uint64_t first_argument = restored.argument(0);
    if (std::exchange(thread.is_mapping_buffer, false) && call.result() > 0) {
      thread.buffer = call.result();
      restored.Rewind();
    } else {
      restored.SetResult(call.result());
      if (restored.number() == SYS_getcwd) guard_.HideScratchInResult(restored, first_argument);
    }
    restored.Store();
  }

  CallGuard guard_;
  std::unordered_map<pid_t, Thread> threads_;
  std::unordered_set<pid_t> job_threads_;  // Keeps exited ids: process groups outlive leaders.
};

// Runs in the forked child. Waits for a byte on `link`, sent once the tracer has attached. Then
// installs the kernel rules, and runs `job`. If that fails it replies with the errno.
[[noreturn]] void BecomeJob(const Isolation& isolation, int link, const std::function<int()>& job) {
  std::uint8_t error = 0;
  if (read(link, &error, 1) != 1) _exit(1);
  setsid();  // A signal to the job's process group then reaches no other process.
  try {
    ImposeKernelRules(isolation);
  } catch (const std::system_error& fault) {
    error = fault.code().value();
  }
  if (error == 0) _exit(job());
  std::ignore = write(link, &error, 1);
  _exit(1);
}

}  // namespace

Status Prepare(const Isolation& isolation) {
  try {
    ScratchFiles::Prepare(isolation.scratch);
    const OwnSockets sockets(isolation.scratch);
    sockets.Prepare();
    sockets.Add('\0' + isolation.socket);
    return Ok();
  } catch (const std::system_error& error) {
    return MachineError(error.what());
  }
}

Result<int> RunIsolated(const Isolation& isolation, const std::function<int()>& job) {
  constexpr std::intptr_t kOptions = PTRACE_O_EXITKILL | PTRACE_O_TRACESECCOMP |
                                     PTRACE_O_TRACESYSGOOD | PTRACE_O_TRACEEXEC |
                                     PTRACE_O_TRACECLONE | PTRACE_O_TRACEFORK | PTRACE_O_TRACEVFORK;
  const char* step = "fork";
  try {
    std::array<int, 2> ends = {};
    Require(socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, ends.data()) == 0);
    const pid_t process = fork();
    const Descriptor link(ends.at(process == 0 ? 0 : 1));
    close(ends.at(process == 0 ? 1 : 0));
    if (process == 0) BecomeJob(isolation, link.get(), job);
    Require(process > 0);
    step = "ptrace";
    Require(ptrace(PTRACE_SEIZE, process, nullptr, kOptions) == 0);
    std::uint8_t error = 0;
    Require(write(link.get(), &error, 1) == 1);
    step = "tracing";
    umask(0);  // Files copied to the scratch tree keep their modes.
    // Waiting for a reply first could deadlock: a signal stops the child until the tracer runs.
    const int status = Tracer(isolation).Run(process);
    step = "seccomp";
    if (recv(link.get(), &error, 1, MSG_DONTWAIT) == 1) FailCall(error);
    return status;
  } catch (const std::system_error& error) {
    return MachineError(std::string(step) + " failed: " + error.code().message());
  }
}

std::vector<std::string> RefusedAddresses(const Isolation& isolation) {
  return OwnSockets(isolation.scratch).Refused();
}

}  // namespace et
