#pragma once

#include <CLI/CLI.hpp>

#include <chrono>
#include <functional>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "et/base/result.h"
#include "et/driver/request.h"

// What the programs share: exit statuses, flags and the terminal.
namespace et {

inline constexpr int kExitOk = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitIncomplete = 3;
inline constexpr int kExitMachine = 4;

inline constexpr int kMostGpus = 1024;

// Prints one line to standard error, prefixed with the program's name.
void PrintDiagnostic(std::string_view line);

// Prints the error with PrintDiagnostic, and returns the exit status for its kind.
int Fail(const Error& error);

// Runs a program's body, so that an exception ends in a message and not in an abort.
int GuardedMain(const std::function<int()>& body) noexcept;

// Stops glibc from returning freed memory to the kernel, only to fault it in again for the next
// rank. Use it in programs that analyse many ranks and hold no tensors, before any thread starts.
void KeepFreedMemory();

// Returns an exit status after --help, --version or an error, or nullopt if the program may go on.
std::optional<int> ParseFlags(CLI::App& app, int argc, char** argv);

// Fails if an output flag names the same file as another output flag or an input flag. `files` adds
// outputs that `app` did not parse, as a map from flag to path.
Status CheckFilesDiffer(const CLI::App& app, std::initializer_list<const char*> outputs,
                        std::initializer_list<const char*> inputs,
                        std::map<std::string, std::string> files = {});

// Warns about each --skip name that matched no operator, according to the replay's `findings`.
void WarnOfUnusedSkips(const std::vector<std::string>& names, const Findings& findings);

// Adds an integer option whose value must be between `least` and `most`, inclusive.
template <typename Target>
CLI::Option* AddNumberFlag(CLI::App& app, const std::string& names, Target& target, int least,
                           int most, const std::string& help) {
  return app.add_option(names, target, help)
      ->check(CLI::Range(least, most).description(""))
      ->type_name("N");
}

template <typename Target>
void AddArgument(CLI::App& app, const std::string& name, Target& target, const std::string& help) {
  app.add_option(name, target, help)->required()->type_name("");
}

// Unwraps `result` in a flag's callback. On an error, throws a CLI11 validation error for `flag`.
template <typename T>
T ValueOrParseError(const std::string& flag, Result<T> result) {
  if (!result.ok()) throw CLI::ValidationError(flag, result.error().message);
  return *std::move(result);
}

// Adds --rank, --some-ranks, --groups and the --max-* limits. Parsing --groups reads its file.
void AddJobFlags(CLI::App& app, JobOptions& options);
// Adds --step, --subgraph, --replay-mode and the other flags that affect the replay's plan.
void AddPlanFlags(CLI::App& app, PlanOptions& options);
void AddSkipFlag(CLI::App& app, PlanOptions& options);
void AddStepFlag(CLI::App& app, PlanOptions& options);
// Adds --load-library, --import, --trust-code, --backend and --seed.
void AddOperatorFlags(CLI::App& app, ReplayRequest& request);

CLI::Option* AddKinetoFlag(CLI::App& app, JobOptions& options);
void AddTimeoutFlag(CLI::App& app, std::chrono::milliseconds& timeout);

// Returns a callback that draws a progress bar on standard error, or null if that is no terminal.
ProgressCallback TerminalProgress(const std::string& label);

}  // namespace et
