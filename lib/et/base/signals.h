#pragma once

#include <array>
#include <csignal>
#include <functional>
#include <span>

namespace et {

// When one of `signals` arrives, calls `cleanup` with its number and then lets the signal end the
// process. `cleanup` runs on its own thread, because little is safe in a signal handler. After a
// crash it gets only a few seconds. Ignored signals stay ignored. Call this once per program.
void BeforeDyingOf(std::span<const int> signals, std::function<void(int)> cleanup);

// The signals that a fault in the process raises, as opposed to those sent from outside.
inline constexpr std::array kCrashSignals = {SIGSEGV, SIGABRT, SIGFPE, SIGBUS, SIGILL, SIGTRAP};
bool IsCrash(int signal);

// Converts a waitpid status to the exit status that a shell would report.
int ShellStatus(int status);

}  // namespace et
