#include "et/base/signals.h"

#include <poll.h>
#include <semaphore.h>
#include <sys/wait.h>

#include <algorithm>
#include <atomic>
#include <thread>
#include <utility>

namespace et {
namespace {

sem_t signalled;
std::atomic<int> fatal_signal = 0;

void DieOf(int signal) {
  std::signal(signal, SIG_DFL);
  std::raise(signal);
}

void HandleFatalSignal(int signal) {
  fatal_signal = signal;
  sem_post(&signalled);
  if (!IsCrash(signal)) return;
  // The crashed thread cannot continue. It may hold a lock that the cleanup needs, so it waits only
  // for a limited time.
  constexpr int kGraceMs = 3000;
  poll(nullptr, 0, kGraceMs);
  DieOf(signal);
}

}  // namespace

void BeforeDyingOf(std::span<const int> signals, std::function<void(int)> cleanup) {
  sem_init(&signalled, 0, 0);
  std::thread([cleanup = std::move(cleanup)] {
    while (sem_wait(&signalled) != 0) {
    }
    const int signal = fatal_signal;
    cleanup(signal);
    DieOf(signal);
  }).detach();
  for (const int signal : signals) {
    // Keep an ignored signal ignored: nohup and background jobs rely on that.
    if (std::signal(signal, HandleFatalSignal) == SIG_IGN) std::signal(signal, SIG_IGN);
  }
}

bool IsCrash(int signal) { return std::ranges::count(kCrashSignals, signal) > 0; }

int ShellStatus(int status) {
  return WIFSIGNALED(status) ? 128 + WTERMSIG(status) : WEXITSTATUS(status);
}

}  // namespace et
