#include <fmt/format.h>

#include <algorithm>
#include <cstdlib>
#include <iostream>

#include "command_line.h"
#include "et/backend/rendezvous.h"
#include "et/backend/watchdog.h"
#include "et/base/files.h"
#include "et/base/text.h"
#include "et/launch/child.h"
#include "et/launch/memory.h"
#include "et/launch/supervisor.h"
#include "et/report/text_report.h"
#include "et/results/wire.h"
#include "replay_flags.h"

namespace et {
namespace {

// After a failure, threads may be stuck in Gloo or the store, and destructors would wait for them.
[[noreturn]] void ExitNow(int status) {
  std::cout.flush();
  std::_Exit(status);
}

// The contract has no status for the machine's failures: they are failures of the replay.
int FailReplay(const Error& error) { return Fail(error) == kExitUsage ? kExitUsage : kExitFailed; }

void Announce(const ReplayFlags& flags, const JobAnalysis& job, int processes) {
  const RankSummary& first = job.ranks.front();
  std::string part = first.profiler_steps.empty() ? "the whole trace" : "all steps";
  if (first.profiler_step) {
    const bool was_chosen = flags.request.job.plan.step.kind == StepChoice::Kind::kNumbered;
    part = fmt::format("step {}{}", *first.profiler_step,
                       was_chosen ? "" : " (the first whole one; --step chooses another)");
  }
  std::string ranks = Counted(job.world_size, "rank");
  if (job.is_partial) {
    ranks = fmt::format("rank {} of {} alone, with its peers emulated", first.comms.rank,
                        job.world_size);
  }
  if (processes < std::ssize(job.ranks)) ranks += fmt::format(" shrunk to {}", processes);
  std::cout << fmt::format("Replaying {} in {} mode on {}\n", part,
                           ToString(flags.request.job.plan.mode), ranks);
  if (!std::ranges::all_of(job.ranks, &RankSummary::is_whole)) {
    std::cout << "Salvaging: only the whole nodes of a cut-off file are replayed\n";
  }
  std::cout.flush();
}

int Refuse(const JobAnalysis& job) {
  std::cerr << FindingsText(job.findings, &job);
  return Fail(TraceError("nothing was replayed"));
}

int Report(const JobAnalysis& job, const Result<RunOutcome>& outcome) {
  if (!outcome.ok()) return FailReplay(outcome.error());
  Findings findings;
  for (const Finding& finding : job.findings) {
    if (finding.rule != Rule::kPartOfLargerJob) findings.Add(finding);  // Announce has said it.
  }
  findings.Merge(outcome->findings);
  (outcome->finished ? std::cout : std::cerr) << FindingsText(findings, &job);
  if (!outcome->finished) return Fail(TraceError("the replay failed"));
  std::cout << ReplayText(outcome->ranks);
  return findings.Has(Severity::kError)
             ? Fail(TraceError("the replay ran to its end, but diverged from the trace"))
             : kExitOk;
}

// No launcher: checks the job, then starts this program again for each rank.
int Supervise(const ReplayFlags& flags, std::vector<std::string> command) {
  const Result<JobAnalysis> job =
      AnalyzeJob(flags.request.path, flags.request.job, TerminalProgress("Reading"));
  if (!job.ok()) return FailReplay(job.error());
  if (!job->is_runnable()) return Refuse(*job);
  const auto traces = static_cast<int>(job->ranks.size());
  const int processes =
      flags.request.shrinks ? std::min(flags.shrunk_ranks.value_or(2), traces) : traces;
  std::vector<Cost> costs;
  for (const RankSummary& rank : std::span(job->ranks).first(processes)) costs.push_back(rank.cost);
  if (const auto shortage = CheckMemory(costs, AvailableMemory());
      shortage && processes == traces) {
    RunOutcome refusal;
    refusal.findings.Add(*shortage);
    return Report(*job, refusal);
  }
  Announce(flags, *job, processes);
  command.front() = SiblingProgram("et_replay");
  const Result<RunOutcome> outcome =
      RunLocalRanks({command, processes, flags.timeout, TerminalProgress("Replaying")});
  return Report(*job, outcome);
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

Result<std::vector<RankResult>> GatherResults(Rendezvous& rendezvous, const RankResult& own) {
  const auto messages = rendezvous.AllGather("report its results", Encode(std::vector{own}));
  if (!messages.ok()) return messages.error();
  std::vector<RankResult> results;
  for (const std::string& message : *messages) {
    Result<std::vector<RankResult>> decoded = DecodeResults(message);
    if (!decoded.ok()) return decoded.error();
    results.push_back(std::move(decoded->front()));
  }
  return results;
}

// One of a launcher's processes. Rank 0 reports for all; a rank that fails speaks for itself.
int RunLaunched(const ReplayFlags& flags, const Identity& identity) {
  static Progress progress;
  progress.set_rank(identity.rank);
  // Each rank can see this for itself, and need not wait for the others to say so.
  if (const auto paths = TracesFor(flags.request, identity); !paths.ok()) {
    return FailReplay(paths.error());
  }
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
    std::cerr << FindingsText(replay.result.findings, nullptr);
    if (error) Fail(*error);
    if (flags.results_file) {
      std::ignore = WriteAtomically(*flags.results_file, Encode(std::vector{replay.result}));
    }
    ExitNow(replay.result.findings.Has(Rule::kTooLittleMemory)
                ? kExitFailed
                : Fail(TraceError(watchdog.Raise())));
  }
  Result<std::vector<RankResult>> results = GatherResults(*rendezvous, replay.result);
  if (!results.ok()) ExitNow(FailReplay(results.error()));
  int status = kExitOk;
  if (identity.rank == 0) {
    const Status written =
        flags.results_file ? WriteAtomically(*flags.results_file, Encode(*results)) : Ok();
    Announce(flags, *replay.job, identity.world_size);
    status = written.ok() ? Report(*replay.job, CombineResults(*std::move(results)))
                          : FailReplay(written.error());
  }
  ExitNow(rendezvous->Leave().ok() ? status : kExitFailed);
}

Status PrepareOutputFolder(const std::filesystem::path& folder) {
  const std::filesystem::path first = ReplayRecordingPath(folder, 0);
  std::error_code error;
  std::filesystem::create_directories(first.parent_path(), error);
  return error ? MachineError(fmt::format("cannot create {}: {}", first.parent_path().string(),
                                          error.message()))
               : CheckWritable(first);
}

int Main(int argc, char** argv) {
  ReplayFlags flags;
  if (const auto status = ParseReplayFlags(argc, argv, flags)) return *status;
  const Environment environment = ProcessEnvironment();
  if (const auto supervision = Supervision::Find(environment)) {
    return RunSupervised(flags, *supervision);
  }
  if (const auto& folder = flags.request.record_into) {
    if (const Status prepared = PrepareOutputFolder(*folder); !prepared.ok()) {
      return FailReplay(prepared.error());
    }
  }
  const auto launched = DetectLauncher(flags.ignores_launcher ? Environment() : environment);
  if (!launched.ok()) return FailReplay(launched.error());
  const std::optional<Identity>& identity = *launched;
  return identity ? RunLaunched(flags, *identity) : Supervise(flags, {argv, argv + argc});
}

}  // namespace
}  // namespace et

int main(int argc, char** argv) {
  return et::GuardedMain([&] { return et::Main(argc, argv); });
}
