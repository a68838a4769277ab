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
  std::string request;               // So is this.
  int processes = 1;
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
  ProgressCallback on_progress;
  std::int64_t memory = SpareMemory();  // What the processes may hold together.
  ChildBody body;                       // If set, each process is only forked.
};

struct SupervisedRun {
  std::vector<std::string> results;  // What each process handed back.
  bool has_failure = false;          // One of them did not end well.
  std::optional<Finding> crash;
  std::optional<Finding> stall;      // Of one that was still running at the end.
  std::optional<Finding> overdraft;  // They were stopped for the memory that they held.
};

// Starts the processes with a store on a free loopback port, and stops them all once one fails,
// they take too much memory, or none has moved for the time-out. Each of those is a finding that
// names the rank and node; a kill from outside is an error.
Result<SupervisedRun> Supervise(const LocalRun& run);

// The program called `name` in the folder of the running one.
std::string SiblingProgram(std::string_view name);

}  // namespace et
