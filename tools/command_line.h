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
#include "et/rules/job_analysis.h"

// What the programs share: exit statuses, flags and the terminal.
namespace et {

inline constexpr int kExitOk = 0;
inline constexpr int kExitFailed = 1;
inline constexpr int kExitUsage = 2;
inline constexpr int kExitIncomplete = 3;
inline constexpr int kExitMachine = 4;

inline constexpr int kMostGpus = 1024;

// Prints the error under the program's name and returns its exit status.
int Fail(const Error& error);

// Runs a program's body, so that an exception ends in a message and not in an abort.
int GuardedMain(const std::function<int()>& body) noexcept;

// For programs that analyse rank after rank and hold no tensors: glibc would hand each rank's
// memory back to the kernel, and fault it in again for the next. Call it before any thread starts.
void KeepFreedMemory();

// Empty if the program should go on; otherwise the status to exit with, after help or an error.
std::optional<int> ParseFlags(CLI::App& app, int argc, char** argv);

// Fails if one of these parsed flags for outputs, or of the `files` of other such flags, names the
// same file as another or as a flag for inputs.
Status CheckFilesDiffer(const CLI::App& app, std::initializer_list<const char*> outputs,
                        std::initializer_list<const char*> inputs,
                        std::map<std::string, std::string> files = {});

// Warns of each name given to --skip that left nothing out of a replay with these findings.
void WarnOfIdleSkips(const std::vector<std::string>& names, const Findings& findings);

// The flags that say which job is meant and how much of it is read, for every program. --groups
// is read as it is parsed.
void AddJobFlags(CLI::App& app, JobOptions& options);
// --step, --subgraph, --replay-mode and the others that shape a plan.
void AddPlanFlags(CLI::App& app, PlanOptions& options);
void AddSkipFlag(CLI::App& app, PlanOptions& options);
void AddStepFlag(CLI::App& app, PlanOptions& options);
// --load-library, --import, --backend and --seed.
void AddOperatorFlags(CLI::App& app, ReplayRequest& request);

void AddTimeoutFlag(CLI::App& app, std::chrono::milliseconds& timeout);

// A bar on standard error if that is a terminal; otherwise null.
ProgressCallback TerminalProgress(const std::string& label);

}  // namespace et
