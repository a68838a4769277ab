#pragma once

#include <optional>
#include <vector>

#include "et/backend/rendezvous.h"
#include "et/driver/rank_result.h"
#include "et/driver/request.h"
#include "et/launch/progress.h"
#include "et/replay/executor.h"

namespace et {

// Runs the passes that `request` asks for, with a barrier between the ranks before each: the
// warm-up, the timed passes, and one more that times every operator. If only one pass is asked for,
// operators are timed in that pass, since the first pass's checks already disturb it more than
// timing does.
RankResult RunPasses(const Plan& plan, const ExecutionContext& context,
                     const ReplayRequest& request, Rendezvous& rendezvous,
                     std::span<const Group> groups, int rank);

class PythonHost;
class Rendezvous;

struct RankReplay {
  std::optional<Job> job;  // The same on all ranks. Empty if the analysis failed.
  RankResult result;
};

// One process's part of a replay: it reads its own trace, checks with the other ranks that their
// collectives match, and runs its passes. `python` is null in a process without an interpreter.
RankReplay ReplayRank(const ReplayRequest& request, Rendezvous& rendezvous, Progress& progress,
                      PythonHost* python);

// Runs each operator signature of the whole job once, in this process. One result for each trace.
std::vector<RankResult> ProbeJob(const ReplayRequest& request, Progress& progress,
                                 PythonHost* python);

}  // namespace et
