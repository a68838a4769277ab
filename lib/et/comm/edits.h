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

// The communication among the first `world_size` ranks of a runnable job. Each group keeps its
// remaining members, and each pair of them exchanges as much data as before. If a root is removed,
// the group's first member becomes the root. Sends and receives with a removed rank are dropped.
ShrunkJob Shrink(std::span<const CallLog> ranks, const JobMatch& match, int world_size);

// Changes that a user asks for in a job's communication.
struct CommEdits {
  std::optional<int> world_size;                       // Shrink the job to this many ranks.
  std::optional<std::vector<CollectiveKind>> allowed;  // Leave out the other kinds.
  std::int64_t most_calls = 0;  // Leave out each rank's calls after this many; 0 for no limit.
  bool evens_splits = false;    // Give each all_to_all_single equal splits.
  bool blocks = false;          // Wait for every collective right after issuing it.
};

struct EditedComms {
  std::vector<CallLog> ranks;
  JobMatch match;
  std::vector<std::vector<bool>> kept;  // For each rank, which of its recorded calls remain.
};

// `match` must be runnable. A call whose partners were left out is left out too. Fails if what
// remains would deadlock.
Result<EditedComms> EditComms(std::vector<CallLog> ranks, JobMatch match, const CommEdits& edits);

}  // namespace et
