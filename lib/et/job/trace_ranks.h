#pragma once

#include "et/base/result.h"
#include "et/job/job.h"
#include "et/paths/job_paths.h"

namespace et {

// Gives a rank to each of several traces whose name does not spell one out: from its records, else
// from another number in the names. Fails with a usage error if nothing tells.
Status SettleRanks(JobPaths& job, const JobOptions& options);

}  // namespace et
