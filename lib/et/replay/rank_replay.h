#pragma once

#include <optional>
#include <vector>

#include "et/driver/rank_result.h"
#include "et/driver/request.h"
#include "et/launch/progress.h"

namespace et {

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
