#pragma once

#include "et/backend/rendezvous.h"
#include "et/driver/request.h"
#include "et/replay/executor.h"

namespace et {

// Runs the passes that `request` asks for, in step with the other ranks: the warm-up, the timed
// ones, and one more in which every operator is timed. A run of a single pass has no other; its
// checks disturb it more than timing does.
RankResult RunPasses(const Plan& plan, const ExecutionContext& context,
                     const ReplayRequest& request, Rendezvous& rendezvous,
                     std::span<const Group> groups, int rank);

}  // namespace et
