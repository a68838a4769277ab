#pragma once

#include "et/driver/job_result.h"
#include "et/param/command.h"

namespace et {

// What et_replay and comm_replay print. Each int is an exit status.

// The contract has no status for the machine's failures: they are failures of the replay.
int FailReplay(const Error& error);

int Refuse(const Job& job);
int Report(const ReplayCommand& command, const Job& job, const Result<JobResult>& result);

}  // namespace et
