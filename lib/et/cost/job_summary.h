#ifndef ET_COST_JOB_SUMMARY_H_
#define ET_COST_JOB_SUMMARY_H_

#include <cstdint>
#include <map>
#include <memory>
#include <optional>
#include <set>
#include <span>
#include <string>
#include <vector>

#include "et/cost/figure_versions.h"
#include "et/cost/job_profile.h"
#include "et/cost/traffic.h"

namespace et {

struct RankWork {
  std::shared_ptr<const Counts> operators;  // Never null; like ranks share one.
  Counts flops;
  std::int64_t bytes_sent = 0;
  std::int64_t peak_bytes = 0;
  std::shared_ptr<const WorkTable> work;  // Null if the summary has no cost.
};

struct StepTime {
  std::string device;
  std::vector<double> launches_ms;  // The median pass of each separate launch, sorted; not empty.

  double median_ms() const;
};

// What a job does, without anything that differs between two recordings of one program.
struct JobSummary {
  int world_size = 1;
  std::int64_t steps = 0;
  std::map<int, RankWork> ranks;
  // By group, as RanksText spells it, then by signature. A send's group is "sender,receiver".
  std::map<std::string, Counts> collectives;
  std::set<std::string> findings;             // Ids of static rules.
  std::optional<StepTime> time;               // Only on request.
  FigureVersions versions = FirstVersions();  // A figure that is not here has no value.
  std::optional<int> rules_version = 1;       // Empty if `findings` is not known.
};

// `job` must be runnable, and `traffic` its own.
JobSummary Summarize(const JobAnalysis& job, std::span<const RankProfile> profiles,
                     const Traffic& traffic);

// Ranks in the order given: "0-3,8", and "0-24:8" for every eighth.
std::string RanksText(std::span<const int> ranks);
// The same after "rank" or "ranks".
std::string NamedRanks(std::span<const int> ranks);

}  // namespace et

#endif  // ET_COST_JOB_SUMMARY_H_
