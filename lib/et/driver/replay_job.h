#pragma once

#include <functional>

#include "et/driver/job_result.h"
#include "et/driver/replayer.h"
#include "et/driver/request.h"

namespace et {

// The stages of a replay, in the order in which to call them.

// Creates the ranks' output folders, so that an unwritable one is reported before the replay.
Status PrepareFolders(const ReplayRequest& request);

// Loads the job that `request` would replay, and applies the static rules to it.
Result<Job> AnalyzeRequest(const ReplayRequest& request, const ProgressCallback& on_progress = {});

// Replays `job`, which must be runnable. If it would not fit in memory, returns only a finding.
// `on_start` is called with the number of processes before they start.
Result<JobResult> ReplayJob(const Job& job, const ReplayRequest& request, Replayer& replayer,
                            const std::function<void(int)>& on_start = {});

// Checks the results of collectives if `request` asks for that. ReplayJob already calls this.
Result<JobResult> CheckResults(const Job& job, const ReplayRequest& request,
                               Result<JobResult> result);

}  // namespace et
