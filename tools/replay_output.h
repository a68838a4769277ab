#ifndef ET_TOOLS_REPLAY_OUTPUT_H_
#define ET_TOOLS_REPLAY_OUTPUT_H_

#include "et/driver/job_result.h"
#include "et/param/command.h"

namespace et {

// What et_replay and comm_replay print. Each int is an exit status.

// The contract has no status for the machine's failures: they are failures of the replay.
int FailReplay(const Error& error);

int Refuse(const JobAnalysis& job);
int Report(const ReplayCommand& command, const JobAnalysis& job, const Result<JobResult>& result);

}  // namespace et

#endif  // ET_TOOLS_REPLAY_OUTPUT_H_
