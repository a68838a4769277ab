#pragma once

#include "et/backend/rendezvous.h"
#include "et/driver/request.h"
#include "et/replay/executor.h"

namespace et {

// Runs the passes that `request` asks for, with a barrier between the ranks before each: the
// warm-up, the timed passes, and one more that times every operator. If only one pass is asked for,
// operators are timed in that pass, since the first pass's checks already disturb it more than
// timing does.
RankResult RunPasses(const Plan& plan, const ExecutionContext& context,
                     const ReplayRequest& request, Rendezvous& rendezvous,
                     std::span<const Group> groups, int rank);

}  // namespace et
