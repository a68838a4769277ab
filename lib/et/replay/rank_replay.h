#ifndef ET_REPLAY_RANK_REPLAY_H_
#define ET_REPLAY_RANK_REPLAY_H_

#include <cstdint>
#include <filesystem>
#include <optional>
#include <vector>

#include "et/launch/identity.h"
#include "et/results/progress.h"
#include "et/results/rank_result.h"
#include "et/rules/job_analysis.h"

namespace et {

class Rendezvous;

struct ReplayRequest {
  std::filesystem::path path;
  JobOptions job;
  int warmup_iterations = 5;
  int iterations = 10;
  std::uint64_t seed = 0;
  std::vector<std::filesystem::path> libraries;
  std::optional<std::filesystem::path> record_into;  // The output folder of --et.
  bool shrinks = false;  // There may be fewer processes than the job has ranks.
  bool verifies = false;
};

struct RankReplay {
  std::optional<JobAnalysis> job;  // The same on all ranks. Empty if it came to an error first.
  RankResult result;
};

// The traces that the processes of `identity` would replay. Fails if their numbers do not fit.
Result<JobPaths> TracesFor(const ReplayRequest& request, const Identity& identity);

// One process's share of a replay: it reads its own trace, checks with the others that their
// collectives match, and runs its passes.
RankReplay ReplayRank(const ReplayRequest& request, Rendezvous& rendezvous, Progress& progress);

// Runs each operator signature of the whole job once, in this process. One result for each trace.
std::vector<RankResult> ProbeJob(const ReplayRequest& request, Progress& progress);

}  // namespace et

#endif  // ET_REPLAY_RANK_REPLAY_H_
