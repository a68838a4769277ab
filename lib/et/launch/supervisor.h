#ifndef ET_LAUNCH_SUPERVISOR_H_
#define ET_LAUNCH_SUPERVISOR_H_

#include <chrono>
#include <string>
#include <vector>

#include "et/base/finding.h"
#include "et/base/result.h"
#include "et/launch/child.h"
#include "et/launch/memory.h"
#include "et/results/rank_result.h"
#include "et/trace/reader.h"

namespace et {

struct LocalRun {
  std::vector<std::string> command;  // The same for every process.
  int processes = 1;
  std::chrono::milliseconds timeout = std::chrono::minutes(10);
  ProgressCallback on_progress;
  std::int64_t memory = SpareMemory();  // What the processes may hold together.
  ChildBody body;                       // If set, each process is only forked.
};

struct RunOutcome {
  std::vector<RankResult> ranks;  // In order; those that handed back nothing are left out.
  Findings findings;              // The ranks' own, and any crash or stall.
  bool finished = false;          // Every rank ran to its end.
};

// Starts the processes with a store on a free loopback port, and stops them all once one fails,
// they take too much memory, or none has moved for the time-out. Each of those is a finding that
// names the rank and node; a kill from outside is an error.
Result<RunOutcome> RunLocalRanks(const LocalRun& run);

// What the results of all ranks, however gathered, amount to.
Result<RunOutcome> CombineResults(std::vector<RankResult> results);

// The program called `name` in the folder of the running one.
std::string SiblingProgram(std::string_view name);

}  // namespace et

#endif  // ET_LAUNCH_SUPERVISOR_H_
