#pragma once

#include <cstdint>
#include <optional>
#include <vector>

#include "et/base/result.h"
#include "et/comm/job_match.h"

namespace et {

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
