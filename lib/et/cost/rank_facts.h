#ifndef ET_COST_RANK_FACTS_H_
#define ET_COST_RANK_FACTS_H_

#include <cstdint>
#include <map>
#include <optional>
#include <string>
#include <vector>

#include "et/base/numbers.h"
#include "et/plan/plan.h"
#include "et/trace/kineto.h"

namespace et {

// What a call is for, by its place in the job.
enum class Purpose : std::uint8_t {
  kOther,
  kTensor,
  kAllToAll,
  kTransfer,
  kShardedData,
  kReplicatedData
};

// The tensors that are alive when the most are, by the plan.
struct MemoryHolders {
  std::int64_t older = 0;     // Than the step: weights, the optimizer's state and inputs.
  std::int64_t forward = 0;   // Made in the step, outside the backward pass and the optimizer.
  std::int64_t backward = 0;  // Or in the optimizer.
  std::string largest_maker;  // The operator whose results hold the most.

  std::int64_t total() const { return SaturatingAdd(older, SaturatingAdd(forward, backward)); }
};

// What the job's Kineto trace or its notes say of the step.
struct RecordedStep {
  std::string source;
  double step_us = 0;
  std::optional<double> communication_us;
  double hidden_us = 0;
};

// What a reader is told of one rank, beside its cost.
struct RankFacts {
  bool has_backward = false;
  bool has_optimizer = false;
  std::vector<Purpose> purposes;  // For each of its collectives.
  MemoryHolders memory;
  std::optional<RecordedStep> recorded;
  std::map<std::string, std::int64_t> stood_in;  // Calls by name.
};

RankFacts FindRankFacts(const Plan& plan, const KinetoTimes* kineto);

}  // namespace et

#endif  // ET_COST_RANK_FACTS_H_
