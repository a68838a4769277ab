#pragma once

#include "et/job/job.h"

namespace et {

struct RankWork {
  std::shared_ptr<const Counts> operators;  // Never null. Ranks that do the same share it.
  Counts flops;
  std::int64_t bytes_sent = 0;
  std::int64_t peak_bytes = 0;
  std::shared_ptr<const WorkTable> work;  // Null in the oldest files.
};

struct StepTime {
  std::string device;
  std::vector<double> launches_ms;  // The median pass of each separate launch, sorted; not empty.

  double median_ms() const;
};

// What a job does, without anything that differs between two recordings of one program. It holds
// no prices, so that one model prices both sides of a comparison.
struct Baseline {
  int world_size = 1;
  std::int64_t steps = 0;
  std::map<int, RankWork> ranks;
  // By group, as RanksText spells it, then by signature. A send's group is "sender,receiver".
  std::map<std::string, Counts> collectives;
  std::set<std::string> findings;  // Ids of static rules.
  std::optional<StepTime> time;    // Only on request.
  bool is_old = false;             // It was read from format 1, which has no kernels.
};

// `job` must be runnable, and loaded with JobOptions::describes_work.
Baseline MakeBaseline(const Job& job);

// Ranks in the order given: "0-3,8", and "0-24:8" for every eighth.
std::string RanksText(std::span<const int> ranks);
// The same after "rank" or "ranks".
std::string NamedRanks(std::span<const int> ranks);

}  // namespace et
