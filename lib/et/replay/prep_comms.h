#pragma once

#include <span>
#include <vector>

#include "et/backend/comm_backend.h"
#include "et/comm/job_match.h"
#include "et/plan/plan.h"

namespace et {

struct PreparedComms {
  // A copy of JobMatch::groups, in which a group that no rank uses has no members.
  std::vector<Group> groups;
  std::vector<PreparedComm> calls;
};

// Decides where each of a rank's calls goes and how large it is: group, peer, reduction, counts. It
// allocates no tensor. `index` is the rank's index in `match.ranks`.
PreparedComms PrepComms(std::span<const Collective> collectives, const JobMatch& match,
                        std::size_t index);

// Sets `must_overtake`, and sets `batch` on sends and receives that the job launched together, as
// with batch_isend_irecv. If any of `ranks` has a batch in a group, all of that group's sends and
// receives are batched, because NCCL uses different communicators for batched and single ones.
void MarkBatches(std::span<const CallLog> ranks, const JobMatch& match, std::size_t index,
                 std::span<PreparedComm> calls);

// Sets PreparedComm::blocks.
void MarkBlockingCalls(const Plan& plan, std::span<PreparedComm> calls);

}  // namespace et
