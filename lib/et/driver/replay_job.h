#pragma once

#include <functional>

#include "et/driver/job_result.h"
#include "et/driver/replayer.h"
#include "et/driver/request.h"

namespace et {

// A whole replay, in the order that a caller makes these calls.

// Makes the folders that the ranks write into, so that one that cannot be written is found first.
Status PrepareFolders(const ReplayRequest& request);

// The static analysis of the job that `request` would replay.
Result<Job> AnalyzeRequest(const ReplayRequest& request, const ProgressCallback& on_progress = {});

// Replays a runnable `job`, unless it would not fit in memory. `on_start` is told the number of
// processes before they start.
Result<JobResult> ReplayJob(const Job& job, const ReplayRequest& request, Replayer& replayer,
                            const std::function<void(int)>& on_start = {});

// Adds the checks that `request` asks for. ReplayJob has done so.
Result<JobResult> CheckResults(const Job& job, const ReplayRequest& request,
                               Result<JobResult> result);

}  // namespace et
