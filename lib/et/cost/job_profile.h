#ifndef ET_COST_JOB_PROFILE_H_
#define ET_COST_JOB_PROFILE_H_

#include <cstdint>
#include <filesystem>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "et/cost/timeline.h"
#include "et/rules/job_analysis.h"

namespace et {

using Counts = std::map<std::string, std::int64_t>;

// What baselines and charts need of one rank's plan, once its trace is let go.
struct RankProfile {
  // Calls by signature, such as "aten::relu(float32[6, 16]) -> float32[6, 16]". Other arguments
  // are left out, since seeds and step sizes differ between recordings. Never null.
  std::shared_ptr<const Counts> operators;
  Counts flops;  // By the dtype that they are computed in.
  Timeline estimated_timeline;
  std::vector<std::int64_t> live_bytes;  // The peak of each equal stretch of the plan's steps.
  // What release 1 may have planned in another way.
  bool has_revised_steps = false;
  bool has_revised_calls = false;
  bool has_revised_data = false;
  bool has_revised_sizes = false;
};

struct ProfiledJob {
  JobAnalysis analysis;
  std::vector<RankProfile> ranks;  // Parallel to analysis.ranks.
};

RankProfile ProfileRank(const Plan& plan);

// AnalyzeJob, with a profile of each rank from the same reading.
Result<ProfiledJob> ProfileJob(const std::filesystem::path& path, const JobOptions& options,
                               const ProgressCallback& on_progress = {});

// `timeline` with neighbours that are too short to draw joined into one span.
Timeline Coarsen(Timeline timeline);

}  // namespace et

#endif  // ET_COST_JOB_PROFILE_H_
