#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "et/cost/estimate.h"

namespace et {

// Ranks that do the same work. The figures are the first one's.
struct LikeRanks {
  std::vector<int> ranks;
  std::size_t index = 0;  // Of the first, into Job::ranks.
  Cost cost;
  std::optional<std::int64_t> job_peak_bytes;
  MemoryHolders memory;
  RankEstimate estimate;  // Without its timeline.
};

// Groups of one size that make the same calls. The figures are for a member.
struct LikeGroups {
  std::vector<int> members;  // Of the first.
  int count = 0;
  std::string purpose;
  Counts calls;  // By kind.
  std::int64_t bytes = 0;
  GroupEstimate estimate;
};

// What a job is, for its reader. Its text may come from a trace, and is not escaped.
struct Overview {
  std::string layout;  // "tensor parallel over 8 ranks, forward only".
  std::string machine;
  double step_us = 0;
  std::string limit;  // What takes the most time, on the average rank.
  double limit_share = 0;
  std::optional<RecordedStep> recorded;  // The average rank's.
  std::vector<LikeRanks> ranks;
  std::vector<LikeGroups> groups;  // The costliest first.
  Counts stood_in;
  Assumptions assumptions;
};

// `job` must be runnable, and `estimate` its own.
Overview MakeOverview(const Job& job, const Estimate& estimate);

// What the ranks' plans and the matching of their calls rest on.
Assumptions StaticAssumptions(const Job& job);

}  // namespace et
