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

// Prints one line to standard error, after the program's name.
void PrintDiagnostic(std::string_view line);

// Prints the error under the program's name and returns its exit status.
int Fail(const Error& error);

// Runs a program's body, so that an exception ends in a message and not in an abort.
int GuardedMain(const std::function<int()>& body) noexcept;

// Keeps glibc from returning each rank's memory to the kernel only to fault it in again for the
// next rank. For programs that analyse many ranks and hold no tensors. Call it before any thread
// starts.
void KeepFreedMemory();

// Empty if the program should go on; otherwise the status to exit with, after help or an error.
std::optional<int> ParseFlags(CLI::App& app, int argc, char** argv);

// Fails if an output flag names the same file as another output flag or an input flag. `files` has
// further outputs that `app` did not parse, by flag.
Status CheckFilesDiffer(const CLI::App& app, std::initializer_list<const char*> outputs,
                        std::initializer_list<const char*> inputs,
                        std::map<std::string, std::string> files = {});

// Warns of each name given to --skip that matched no operator, going by the replay's `findings`.
void WarnOfUnusedSkips(const std::vector<std::string>& names, const Findings& findings);

// An option whose integer value must lie from `least` to `most`.
template <typename Target>
CLI::Option* AddNumberFlag(CLI::App& app, const std::string& names, Target& target, int least,
                           int most, const std::string& help) {
  return app.add_option(names, target, help)
      ->check(CLI::Range(least, most).description(""))
      ->type_name("N");
}

// A required positional argument.
template <typename Target>
void AddArgument(CLI::App& app, const std::string& name, Target& target, const std::string& help) {
  app.add_option(name, target, help)->required()->type_name("");
}

// For a flag's callback: turns an error into a parse error of `flag`.
template <typename T>
T ValueOrParseError(const std::string& flag, Result<T> result) {
  if (!result.ok()) throw CLI::ValidationError(flag, result.error().message);
  return *std::move(result);
}

// --rank, --some-ranks, --groups and the limits. The file of --groups is read during parsing.
void AddJobFlags(CLI::App& app, JobOptions& options);
// --step, --subgraph, --replay-mode and the others that shape a plan.
void AddPlanFlags(CLI::App& app, PlanOptions& options);
void AddSkipFlag(CLI::App& app, PlanOptions& options);
void AddStepFlag(CLI::App& app, PlanOptions& options);
// --load-library, --import, --backend and --seed.
void AddOperatorFlags(CLI::App& app, ReplayRequest& request);

CLI::Option* AddKinetoFlag(CLI::App& app, JobOptions& options);
void AddTimeoutFlag(CLI::App& app, std::chrono::milliseconds& timeout);

// A bar on standard error if that is a terminal; otherwise null.
ProgressCallback TerminalProgress(const std::string& label);

}  // namespace et
