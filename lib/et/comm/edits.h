#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <vector>

#include "et/base/result.h"
#include "et/comm/job_match.h"

namespace et {

struct ShrunkJob {
  std::vector<CallLog> ranks;           // Every call names its group.
  std::vector<std::vector<bool>> kept;  // For each rank, which of its recorded calls remain.
};

// Cuts a runnable job's communication down to its first `world_size` ranks. Each group keeps its
// remaining members, and each pair of them exchanges as much data as before. If a root is removed,
// the group's first member becomes the root. Sends and receives with a removed rank are dropped.
ShrunkJob Shrink(std::span<const CallLog> ranks, const JobMatch& match, int world_size);

// Changes that a user asks for in a job's communication.
struct CommEdits {
  std::optional<int> world_size;                       // Shrink the job to this many ranks.
  std::optional<std::vector<CollectiveKind>> allowed;  // Keep only calls of these kinds.
  std::int64_t most_calls = 0;  // Keep only this many calls of each rank; 0 for no limit.
  bool evens_splits = false;    // Give each all_to_all_single equal splits.
  bool blocks = false;          // Wait for every collective right after issuing it.
};

struct EditedComms {
  std::vector<CallLog> ranks;
  JobMatch match;
  std::vector<std::vector<bool>> kept;  // For each rank, which of its recorded calls remain.
};

// Applies `edits` to a job whose `match` is runnable. Dropping a call also drops the matching calls
// on other ranks. Fails if the remaining calls would deadlock.
Result<EditedComms> EditComms(std::vector<CallLog> ranks, JobMatch match, const CommEdits& edits);

}  // namespace et
