#pragma once

#include <optional>
#include <vector>

#include "et/backend/rendezvous.h"
#include "et/driver/rank_result.h"
#include "et/driver/request.h"
#include "et/launch/progress.h"
#include "et/replay/executor.h"

namespace et {

// Runs the warm-up passes, the timed passes, and one extra pass that times every operator, with a
// barrier between the ranks before each. If `request` asks for only one pass, operators are timed
// in that pass, since the first pass's checks already slow it more than timing does.
RankResult RunPasses(const Plan& plan, const ExecutionContext& context,
                     const ReplayRequest& request, Rendezvous& rendezvous,
                     std::span<const Group> groups, int rank);

class PythonHost;
class Rendezvous;

struct RankReplay {
  std::optional<Job> job;  // The same on all ranks. Empty if the analysis failed.
  RankResult result;
};

// Replays one rank: reads its trace, checks with the other ranks that their collectives match, and
// runs its passes. `python` is null in a process without an interpreter.
RankReplay ReplayRank(const ReplayRequest& request, Rendezvous& rendezvous, Progress& progress,
                      PythonHost* python);

// Runs each operator signature of the job once, in this process. Returns one result for each trace.
std::vector<RankResult> ProbeJob(const ReplayRequest& request, Progress& progress,
                                 PythonHost* python);

}  // namespace et
