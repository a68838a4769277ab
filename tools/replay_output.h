#ifndef ET_TOOLS_REPLAY_OUTPUT_H_
#define ET_TOOLS_REPLAY_OUTPUT_H_

#include "et/launch/supervisor.h"
#include "replay_flags.h"

// What et_replay and comm_replay print and write. Each int is an exit status.
namespace et {

// The contract has no status for the machine's failures: they are failures of the replay.
int FailReplay(const Error& error);

// Makes the output folders, so that one that cannot be written is found before the replay.
Status PrepareOutputs(const ReplayFlags& flags);

void Announce(const ReplayFlags& flags, const JobAnalysis& job, int processes);
int Refuse(const JobAnalysis& job);
int ReportDryRun(const ReplayFlags& flags, const JobAnalysis& job, int processes);
int Report(const ReplayFlags& flags, const JobAnalysis& job, const Result<RunOutcome>& outcome);

}  // namespace et

#endif  // ET_TOOLS_REPLAY_OUTPUT_H_
