#pragma once

#include <chrono>
#include <string>
#include <vector>

#include "et/base/finding.h"
#include "et/base/result.h"
#include "et/launch/child.h"
#include "et/launch/memory.h"
#include "et/trace/reader.h"

namespace et {

struct LocalRun {
  std::vector<std::string> command;  // The same for every process.
  std::string request;               // Also the same for every process.
  int processes = 1;
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
  ProgressCallback on_progress;
  std::int64_t memory = SpareMemory();  // Bytes that the processes may hold together.
  ChildBody body;                       // If set, forked processes run it instead of `command`.
};

struct SupervisedRun {
  std::vector<std::string> results;  // What each process handed back.
  bool has_failure = false;          // A process crashed or exited with an error.
  std::optional<Finding> crash;
  std::optional<Finding> stall;           // Of a rank that was still running at the end.
  std::optional<Finding> memory_overrun;  // The processes exceeded LocalRun::memory.
};

// Starts the processes with a store on a free loopback port. Kills them all when one fails, they
// use too much memory, or none makes progress within the time-out. Each of those cases gives a
// finding that names the rank and node; a kill from outside is an error.
Result<SupervisedRun> Supervise(const LocalRun& run);

// The path of the program `name` in the folder of the running executable.
std::string SiblingProgram(std::string_view name);

}  // namespace et
