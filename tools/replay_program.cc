#include "replay_program.h"

#include <cerrno>
#include <cstdlib>
#include <iostream>
#include <optional>
#include <string>
#include <vector>

#include "command_line.h"
#include "et/backend/platform.h"
#include "et/base/text.h"
#include "et/driver/replay_job.h"
#include "et/param/outputs.h"
#include "et/param/param_report.h"
#include "et/replay/rank_process.h"
#include "et/report/text_report.h"
#include "replay_output.h"

#ifdef ET_COVERAGE
extern "C" void __gcov_dump();  // NOLINT
#endif

namespace et {
namespace {

// Without destructors, as a RankProcess asks.
[[noreturn]] void ExitNow(int status) {
  std::cout.flush();
#ifdef ET_COVERAGE
  __gcov_dump();
#endif
  std::_Exit(status);
}

// Returns only if no supervisor started this process.
void RunIfSupervised(const Environment& environment) {
  const std::optional<Supervision> supervision = Supervision::Find(environment);
  if (!supervision) return;
  RankProcess rank;
  ExitNow(rank.RunSupervised(*supervision) ? kExitOk : kExitFailed);
}

[[noreturn]] void RunLaunched(const ReplayCommand& command, const Identity& identity) {
  int status = kExitOk;
  const RankEvents events{
      .on_job_end =
          [&](const JobAnalysis& job, const Result<JobResult>& result) {
            if (job.is_runnable()) {
              std::cout << ReplayHeading(job, command.request, identity.world_size);
            }
            status = job.is_runnable() ? Report(command, job, result) : Refuse(job);
          },
      .on_own_failure =
          [](const RankResult& result) {
            std::cerr << FindingsText(result.findings, nullptr);
            if (result.error) Fail(*result.error);
          },
      .on_alarm = [](const Error& error) { ExitNow(FailReplay(error)); }};
  RankProcess rank;
  const Result<bool> succeeded = rank.RunLaunched(command.request, identity, events);
  if (!succeeded.ok()) ExitNow(FailReplay(succeeded.error()));
  ExitNow(*succeeded ? status : kExitFailed);
}

// No launcher, or a dry run: checks the job, then starts this program again for each rank.
int RunHere(ReplayCommand& command) {
  ReplayRequest& request = command.request;
  const Result<JobAnalysis> job = AnalyzeRequest(request, TerminalProgress("Reading"));
  if (!job.ok()) return FailReplay(job.error());
  if (!job->is_runnable()) return Refuse(*job);
  if (command.is_dry_run) {
    if (!request.shrinks) request.processes.reset();
    const Result<EditedComms> comms = CommsToRun(*job, request, ProcessCount(*job, request));
    if (!comms.ok()) return FailReplay(comms.error());
    std::cout << "A dry run: nothing is sent\n"
              << MessageSizesText(comms->ranks.front().collectives);
    return kExitOk;
  }
  if (request.device.kind == DeviceRequest::Kind::kAny) {
    const Result<int> gpus = CountGpus();
    if (!gpus.ok()) return FailReplay(gpus.error());
    if (*gpus == 0) request.device.kind = DeviceRequest::Kind::kCpu;
  }
  ProcessReplayer replayer(
      {.program = SiblingProgram(command.front == Front::kEtReplay ? "et_replay" : "comm_replay"),
       .make_progress_bar = [] { return TerminalProgress("Replaying"); },
       .rank_body =
           [](const Environment& environment) {
             return GuardedMain([&] {
               RunIfSupervised(environment);
               return kExitFailed;
             });
           }});
  const auto announce = [&](int processes) {
    std::cout << ReplayHeading(*job, request, processes) << std::flush;
  };
  return Report(command, *job, ReplayJob(*job, request, replayer, announce));
}

int Main(Front front, const std::vector<std::string>& arguments) {
  const Environment environment = ProcessEnvironment();
  RunIfSupervised(environment);
  ReplayCommand command = DefaultCommand(front);
  if (const auto status = ParseReplayFlags(arguments, command)) return *status;
  Environment overridden = command.overrides;
  if (!command.ignores_launcher) overridden.insert(environment.begin(), environment.end());
  const auto launched = DetectLauncher(overridden);
  if (!launched.ok()) return FailReplay(launched.error());
  const std::optional<Identity>& identity = *launched;
  FitToLauncher(identity, command);
  const bool speaks = !identity || identity->rank == 0;
  for (const std::string& notice : command.notices) {
    if (speaks) std::cerr << program_invocation_short_name << ": " << Printable(notice) << '\n';
  }
  if (const Status prepared = PrepareOutputs(command); !prepared.ok()) {
    return FailReplay(prepared.error());
  }
  if (identity && !command.is_dry_run) RunLaunched(command, *identity);
  if (identity) command.request.processes = identity->world_size;
  return speaks ? RunHere(command) : kExitOk;
}

}  // namespace

int RunReplayProgram(Front front, int argc, char** argv) noexcept {
  return GuardedMain([&] { return Main(front, {argv, argv + argc}); });
}

}  // namespace et
