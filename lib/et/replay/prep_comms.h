#pragma once

#include <span>
#include <vector>

#include "et/backend/comm_backend.h"
#include "et/comm/job_match.h"

namespace et {

struct PreparedComms {
  // The groups of the match, with no members for those that no call of any rank uses.
  std::vector<Group> groups;
  std::vector<PreparedComm> calls;
};

// Decides where each of a rank's calls goes and how large it is: group, peer, reduction, counts.
// It allocates no tensor. `index` is the rank's place in `match.ranks`.
PreparedComms PrepComms(std::span<const Collective> collectives, const JobMatch& match,
                        std::size_t index);

// Marks the transfers that are launched together, as batch_isend_irecv did in the job, and those
// that must overtake. NCCL runs a batch on another communicator than a lone transfer, so one batch
// on any of `ranks` puts all of that group's transfers into batches.
void MarkBatches(std::span<const CallLog> ranks, const JobMatch& match, std::size_t index,
                 std::span<PreparedComm> calls);

}  // namespace et
