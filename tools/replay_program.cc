#include "replay_program.h"

#include <fmt/format.h>

#include <algorithm>
#include <cerrno>
#include <cstdlib>
#include <iostream>

#include "command_line.h"
#include "et/backend/platform.h"
#include "et/backend/rendezvous.h"
#include "et/backend/watchdog.h"
#include "et/base/files.h"
#include "et/base/text.h"
#include "et/launch/child.h"
#include "et/launch/memory.h"
#include "et/launch/rank_failure.h"
#include "et/launch/supervisor.h"
#include "et/replay/rank_replay.h"
#include "et/report/text_report.h"
#include "et/results/wire.h"
#include "replay_output.h"

#ifdef ET_COVERAGE
extern "C" void __gcov_dump();  // NOLINT
#endif

namespace et {
namespace {

// After a failure, threads may be stuck in Gloo or the store, and destructors would wait for them.
[[noreturn]] void ExitNow(int status) {
  std::cout.flush();
#ifdef ET_COVERAGE
  __gcov_dump();
#endif
  std::_Exit(status);
}

Result<JobAnalysis> AnalyzeWholeJob(const ReplayRequest& request, int least_ranks) {
  if (!request.shares_trace) {
    return AnalyzeJob(request.path, request.job, TerminalProgress("Reading"));
  }
  const Result<JobPaths> paths = TracesFor(request, {});
  if (!paths.ok()) return paths.error();
  const Result<JobAnalysis> one =
      AnalyzeJob(paths->ranks.front().trace, request.job, TerminalProgress("Reading"));
  return one.ok() ? ShareTrace(paths->ranks.front(), one->ranks.front(), least_ranks, request.job)
                  : one;
}

// One of a supervisor's processes. It prints nothing: the supervisor reports.
int RunSupervised(const ReplayFlags& flags, const Supervision& supervision) {
  std::vector<RankResult> results;
  if (flags.probes) {
    results = ProbeJob(flags.request, *supervision.progress);
    return supervision.Send(results).ok() ? kExitOk : kExitFailed;
  }
  supervision.progress->BeginMeeting("joining the other ranks");
  Result<Rendezvous> rendezvous = Rendezvous::Join(supervision.identity, flags.timeout);
  RankResult& result = results.emplace_back();
  if (rendezvous.ok()) {
    RankReplay replay = ReplayRank(flags.request, *rendezvous, *supervision.progress);
    result = std::move(replay.result);
    if (replay.job && !replay.job->is_runnable()) result.findings.Merge(replay.job->findings);
  } else {
    result.error = rendezvous.error();
  }
  const bool is_sent = supervision.Send(results).ok();
  ExitNow(is_sent && result.finished && rendezvous->Leave().ok() ? kExitOk : kExitFailed);
}

// No launcher, or a dry run: checks the job, then starts this program again for each rank.
int Supervise(const ReplayFlags& flags, std::optional<int> ranks,
              std::vector<std::string> command) {
  const ReplayRequest& request = flags.request;
  const Result<JobAnalysis> job = AnalyzeWholeJob(request, ranks.value_or(1));
  if (!job.ok()) return FailReplay(job.error());
  if (!job->is_runnable()) return Refuse(*job);
  const auto traces = static_cast<int>(job->ranks.size());
  const int processes = std::min(ranks.value_or(request.shrinks ? 2 : traces), traces);
  if (flags.is_dry_run) return ReportDryRun(flags, *job, request.shrinks ? processes : traces);
  if (!request.shrinks && processes < traces) {
    return FailReplay(CommsToRun(*job, request, processes).error());
  }
  std::vector<Cost> costs;
  for (const RankSummary& rank : job->ranks) costs.push_back(rank.cost);
  const bool uses_cpu = request.device.kind == DeviceRequest::Kind::kCpu || GpuCount() == 0;
  if (const auto shortage = CheckMemory(costs, AvailableMemory());
      shortage && uses_cpu && processes == traces) {
    RunOutcome refusal;
    refusal.findings.Add(*shortage);
    return Report(flags, *job, refusal);
  }
  Announce(flags, *job, processes);
  command.front() = SiblingProgram(flags.front == Front::kEtReplay ? "et_replay" : "comm_replay");
  LocalRun run{command, processes, flags.timeout, TerminalProgress("Replaying")};
  // A fork saves loading LibTorch again. But LibTorch has read its number of threads by now, which
  // several ranks must share out, and CUDA does not survive one.
  if (processes == 1 && uses_cpu) {
    run.body = [&flags](const Environment& environment) {
      return GuardedMain(
          [&] { return RunSupervised(flags, Supervision::Find(environment).value()); });
    };
  }
  return Report(flags, *job, RunLocalRanks(run));
}

Result<std::vector<RankResult>> GatherResults(Rendezvous& rendezvous, const RankResult& own) {
  const auto messages = rendezvous.Gather("report its results", Encode(std::vector{own}));
  if (!messages.ok()) return messages.error();
  std::vector<RankResult> results;
  for (const std::string& message : *messages) {
    Result<std::vector<RankResult>> decoded = DecodeResults(message);
    if (!decoded.ok()) return decoded.error();
    results.push_back(std::move(decoded->front()));
  }
  return results;
}

// For et_conformance --launcher. Each rank has a file of its own, since several may fail at once.
Status HandBack(const ReplayFlags& flags, int rank, const std::vector<RankResult>& results) {
  if (!flags.results_folder) return Ok();
  return WriteAtomically(*flags.results_folder / fmt::format("rank-{}", rank), Encode(results));
}

void ReportOwnFailure(const ReplayFlags& flags, int rank, const RankResult& result) {
  std::cerr << FindingsText(result.findings, nullptr);
  if (result.error) Fail(*result.error);
  std::ignore = HandBack(flags, rank, {result});
}

// One of a launcher's processes. Rank 0 reports for all; a rank that fails speaks for itself.
int RunLaunched(const ReplayFlags& flags, const Identity& identity) {
  static Progress progress;
  progress.set_rank(identity.rank);
  // Each rank can see this for itself, and need not wait for the others to say so.
  if (const auto paths = TracesFor(flags.request, identity); !paths.ok()) {
    return FailReplay(paths.error());
  }
  progress.BeginMeeting("joining the other ranks");
  WatchOwnRank(progress, flags.timeout, [flags, rank = identity.rank](const Finding& finding) {
    RankResult result{.rank = rank};
    result.findings.Add(finding);
    ReportOwnFailure(flags, rank, result);
  });
  Result<Rendezvous> rendezvous = Rendezvous::Join(identity, flags.timeout);
  if (!rendezvous.ok()) return FailReplay(rendezvous.error());
  Watchdog watchdog(*rendezvous, progress,
                    [](const std::string& conclusion) { ExitNow(Fail(TraceError(conclusion))); });
  const RankReplay replay = ReplayRank(flags.request, *rendezvous, progress);
  const std::optional<Error>& error = replay.result.error;
  if (error && error->fault == Fault::kUsage) ExitNow(Fail(*error));
  if (replay.job && !replay.job->is_runnable()) {
    const int status = identity.rank == 0 ? Refuse(*replay.job) : kExitFailed;
    // A launcher kills rank 0 as soon as another fails, so the others wait until it has spoken.
    std::ignore = rendezvous->Barrier("stop");
    std::ignore = rendezvous->Leave();
    ExitNow(status);
  }
  if (!replay.result.finished || !replay.job) {
    ReportOwnFailure(flags, identity.rank, replay.result);
    ExitNow(replay.result.findings.Has(Rule::kTooLittleMemory)
                ? kExitFailed
                : Fail(TraceError(watchdog.Raise())));
  }
  progress.BeginMeeting("gathering the results");
  Result<std::vector<RankResult>> results = GatherResults(*rendezvous, replay.result);
  if (!results.ok()) ExitNow(FailReplay(results.error()));
  int status = kExitOk;
  if (identity.rank == 0) {
    const Status written = HandBack(flags, 0, *results);
    Announce(flags, *replay.job, identity.world_size);
    status = written.ok() ? Report(flags, *replay.job, CombineResults(*std::move(results)))
                          : FailReplay(written.error());
  }
  ExitNow(rendezvous->Leave().ok() ? status : kExitFailed);
}

int Main(Front front, const std::vector<std::string>& arguments) {
  ReplayFlags flags{.front = front};
  if (const auto status = ParseReplayFlags(arguments, flags)) return *status;
  const Environment environment = ProcessEnvironment();
  if (const auto supervision = Supervision::Find(environment)) {
    return RunSupervised(flags, *supervision);
  }
  Environment overridden = flags.overrides;
  if (!flags.ignores_launcher) overridden.insert(environment.begin(), environment.end());
  const auto launched = DetectLauncher(overridden);
  if (!launched.ok()) return FailReplay(launched.error());
  const std::optional<Identity>& identity = *launched;
  if (!identity && !flags.overrides.empty()) {
    flags.notices.emplace_back(
        "the store's address has no effect: ranks started here meet on a free loopback port");
  }
  const bool speaks = !identity || identity->rank == 0;
  for (const std::string& notice : flags.notices) {
    if (speaks) std::cerr << program_invocation_short_name << ": " << Printable(notice) << '\n';
  }
  // PARAM's comm_replay gives a file to every rank.
  if (front == Front::kCommReplay && identity && identity->world_size > 1 &&
      std::filesystem::is_regular_file(flags.request.path)) {
    flags.request.shares_trace = true;
  }
  if (const Status prepared = PrepareOutputs(flags); !prepared.ok()) {
    return FailReplay(prepared.error());
  }
  if (!identity) return Supervise(flags, flags.local_ranks, arguments);
  if (flags.is_dry_run) {
    return speaks ? Supervise(flags, identity->world_size, arguments) : kExitOk;
  }
  return RunLaunched(flags, *identity);
}

}  // namespace

int RunReplayProgram(Front front, int argc, char** argv) noexcept {
  return GuardedMain([&] { return Main(front, {argv, argv + argc}); });
}

}  // namespace et
