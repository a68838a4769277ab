#pragma once

#include <span>
#include <vector>

#include "et/backend/comm_backend.h"
#include "et/comm/job_match.h"

namespace et {

struct PreparedComms {
  // The groups of the JobMatch. A group that no rank uses has no members here.
  std::vector<Group> groups;
  std::vector<PreparedComm> calls;
};

// Decides where each of a rank's calls goes and how large it is: group, peer, reduction, counts. It
// allocates no tensor. `index` is the rank's index in `match.ranks`.
PreparedComms PrepComms(std::span<const Collective> collectives, const JobMatch& match,
                        std::size_t index);

// Sets `batch` on the transfers that are launched together, as batch_isend_irecv did in the job,
// and sets `must_overtake`. NCCL uses different communicators for a batch and a single transfer, so
// one batch on any of `ranks` puts all of that group's transfers into batches.
void MarkBatches(std::span<const CallLog> ranks, const JobMatch& match, std::size_t index,
                 std::span<PreparedComm> calls);

}  // namespace et
