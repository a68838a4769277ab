#pragma once

#include <array>
#include <csignal>
#include <functional>
#include <span>

namespace et {

// Makes each of `signals` first run `last_act` with its number, on a thread of its own since a
// handler may do next to nothing, and then end the process as it would have. After a crash the
// act gets a few seconds. A signal that is being ignored stays so. A program calls this once.
void BeforeDyingOf(std::span<const int> signals, std::function<void(int)> last_act);

// The signals that a process brings on itself, and is not sent from outside.
inline constexpr std::array kCrashSignals = {SIGSEGV, SIGABRT, SIGFPE, SIGBUS, SIGILL, SIGTRAP};
bool IsCrash(int signal);

// What a shell gives for a status of waitpid's.
int ShellStatus(int status);

}  // namespace et
