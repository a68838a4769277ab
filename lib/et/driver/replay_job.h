#pragma once

#include <functional>

#include "et/driver/job_result.h"
#include "et/driver/replayer.h"
#include "et/driver/request.h"

namespace et {

// The stages of a replay, in the order in which to call them.

// Creates the ranks' output folders, so that an unwritable one is reported before the replay.
Status PrepareFolders(const ReplayRequest& request);

// The static analysis of the job that `request` would replay.
Result<Job> AnalyzeRequest(const ReplayRequest& request, const ProgressCallback& on_progress = {});

// Replays a runnable `job`, unless it would not fit in memory. `on_start` is told the number of
// processes before they start.
Result<JobResult> ReplayJob(const Job& job, const ReplayRequest& request, Replayer& replayer,
                            const std::function<void(int)>& on_start = {});

// Checks the results of collectives if `request` asks for that. ReplayJob already calls this.
Result<JobResult> CheckResults(const Job& job, const ReplayRequest& request,
                               Result<JobResult> result);

}  // namespace et
