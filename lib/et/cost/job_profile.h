#ifndef ET_COST_JOB_PROFILE_H_
#define ET_COST_JOB_PROFILE_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "et/cost/rank_facts.h"
#include "et/cost/schedule.h"
#include "et/cost/timeline.h"
#include "et/cost/work_table.h"
#include "et/rules/job_analysis.h"

namespace et {

// What baselines and charts need of one rank's plan, once its trace is let go.
struct RankProfile {
  // None of these is null, and like ranks share them.
  std::shared_ptr<const Counts> operators;  // Calls by ShapeSignature.
  std::shared_ptr<const WorkTable> work;
  std::shared_ptr<const Schedule> schedule;
  RankFacts facts;
  Counts flops;                          // By the dtype that they are computed in.
  std::vector<std::int64_t> live_bytes;  // The peak of each equal stretch of the plan's steps.
  // What release 1 may have planned in another way.
  bool has_revised_steps = false;
  bool has_revised_calls = false;
  bool has_revised_data = false;
  bool has_revised_sizes = false;
  bool has_sparse_products = false;  // It counted them as dense.
};

struct ProfiledJob {
  JobAnalysis analysis;
  std::vector<RankProfile> ranks;  // Parallel to analysis.ranks.
  Machine machine;                 // Of their schedules.
};

struct ProfileRequest {
  std::optional<Machine> machine;  // Else the reference for the device that the job ran on.
  std::optional<std::filesystem::path> kineto;  // If the job's traces do not lie beside its own.
};

// AnalyzeJob, with a profile of each rank from the same reading.
Result<ProfiledJob> ProfileJob(const std::filesystem::path& path, const JobOptions& options,
                               const ProgressCallback& on_progress = {},
                               const ProfileRequest& request = {});

// The same for traces that have been chosen.
Result<ProfiledJob> ProfileTraces(const JobPaths& paths, const JobOptions& options,
                                  const ProgressCallback& on_progress,
                                  const ProfileRequest& request, const RankReader* read = nullptr);

// Empty if the rank has none, or one that cannot be read or is of another run. A replay names that.
std::optional<KinetoTimes> ReadOwnKineto(const RankPaths& paths, const Trace& trace);

// `timeline` with neighbours that are too short to draw joined into one span.
Timeline Coarsen(Timeline timeline);

}  // namespace et

#endif  // ET_COST_JOB_PROFILE_H_
