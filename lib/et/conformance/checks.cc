#include "et/conformance/checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "et/base/text.h"
#include "et/driver/comparisons.h"
#include "et/driver/inner_calls.h"
#include "et/driver/measurements.h"
#include "et/driver/noted_times.h"
#include "et/driver/verify_collectives.h"

namespace et {
namespace {

CheckReport NotRun(std::string why = {}) {
  return {.detail = std::move(why), .outcome = CheckOutcome::kNotRun};
}
CheckReport NothingToCheck(std::string why) {
  return {.detail = std::move(why), .outcome = CheckOutcome::kNothingToCheck};
}

// The static rules have all been applied by now; a check shows those of its families.
CheckReport StaticFindings(const Session& session,
                           std::initializer_list<std::string_view> families) {
  CheckReport report;
  for (const Finding& finding : session.job().findings) {
    const std::string_view id = Describe(finding.rule).id;
    const std::string_view family =
        finding.rule == Rule::kDeadlock ? "DEADLOCK" : id.substr(0, id.find('-'));
    if (IsOneOf(family, families)) report.findings.Add(finding);
  }
  return report;
}

// A check of what the files hold says nothing about a part that could not be read.
CheckReport ContentFindings(const Session& session,
                            std::initializer_list<std::string_view> families) {
  CheckReport report = StaticFindings(session, families);
  const bool are_whole = std::ranges::all_of(session.job().ranks, &RankSummary::is_whole);
  return are_whole || report.findings.Has(Severity::kError) ? report : NotRun();
}

CheckReport CrossRankFindings(const Session& session, std::string_view family) {
  CheckReport report = StaticFindings(session, {family});
  if (report.findings.Has(Severity::kError)) return report;
  if (!session.job().is_runnable()) return NotRun();
  if (session.job().is_partial || session.job().has_stand_ins()) {
    return NotRun("it needs every rank's trace");
  }
  return session.has_collectives() ? report : NothingToCheck("no collectives");
}

bool Finished(const JobResult* outcome) { return outcome != nullptr && outcome->finished; }

bool HasResults(const JobResult* outcome) {
  return Finished(outcome) && !outcome->findings.Has(Rule::kDeviceComputesNothing);
}

CheckReport FitsInMemory(Session& session) {
  if (!session.job().is_runnable()) return NotRun();
  CheckReport report;
  if (const auto shortage = session.MemoryShortage(/*recycles=*/true)) {
    report.findings.Add(*shortage);
  }
  return report;
}

template <Run kRun>
CheckReport Replays(Session& session) {
  if (kRun == Run::kComm && session.job().is_runnable() && !session.has_collectives()) {
    return NothingToCheck("no collectives");
  }
  const JobResult* const outcome = session.Outcome(kRun);
  if (outcome == nullptr) return NotRun();
  CheckReport report{.findings = outcome->findings};
  std::int64_t operators = 0;
  std::int64_t collectives = 0;
  for (const RankResult& rank : outcome->ranks) {
    operators += rank.account.operators.replayed();
    collectives += rank.account.collectives.replayed();
    if (kRun == Run::kCombined || kRun == Run::kProbe) {
      AddAssumptions(rank.assumptions, report.assumptions);
    }
  }
  if (outcome->finished) {
    report.detail = Counted(operators, "operator") + ", " + Counted(collectives, "collective");
  }
  return report;
}

CheckReport CollectiveResultsAreRight(Session& session) {
  const JobAnalysis& job = session.job();
  if (!job.is_runnable() || !job.match) return NotRun();
  if (!session.has_collectives()) return NothingToCheck("no collectives");
  if (job.is_partial) return NotRun("the peers are emulated");
  CheckReport report;
  for (const Run run : {Run::kComm, Run::kCombined}) {
    const JobResult* const outcome = session.Outcome(run);
    if (!HasResults(outcome)) return report.findings.empty() ? NotRun() : report;
    session.NoteVerified(
        VerifyCollectives(job.Comms(), *job.match, outcome->ranks, report.findings));
  }
  return report;
}

CheckReport CombinedIsTheUnion(Session& session) {
  if (session.job().is_runnable() && !session.has_collectives()) {
    return NothingToCheck("no collectives");
  }
  const std::array runs = {session.Outcome(Run::kCompute), session.Outcome(Run::kComm),
                           session.Outcome(Run::kCombined)};
  if (!std::ranges::all_of(runs, Finished)) return NotRun();
  CheckReport report;
  for (std::size_t i = 0; i < runs[2]->ranks.size(); ++i) {
    report.findings.Merge(CompareModes(runs[0]->ranks[i], runs[1]->ranks[i], runs[2]->ranks[i]),
                          runs[2]->ranks[i].rank);
  }
  return report;
}

CheckReport RecyclingKeepsResults(Session& session) {
  const JobResult* const recycled = session.Outcome(Run::kCombined);
  if (!Finished(recycled)) return NotRun();
  CheckReport report;
  if (const auto shortage = session.MemoryShortage(/*recycles=*/false)) {
    report.findings.Add(*shortage);
    return report;
  }
  const JobResult* const kept = session.Outcome(Run::kCombinedKept);
  if (kept == nullptr) return NotRun();
  if (!kept->finished) return {.findings = kept->findings};
  if (!HasResults(kept)) return NotRun();
  for (std::size_t i = 0; i < kept->ranks.size(); ++i) {
    report.findings.Merge(CompareRecycling(recycled->ranks[i], kept->ranks[i]),
                          kept->ranks[i].rank);
  }
  if (!report.findings.Has(Rule::kRecyclingChangesResults)) return report;
  // Atomic adds and racing writes differ between any two runs, and later operators magnify that.
  for (const auto& [first, again] :
       {std::pair(recycled, Run::kCombinedAgain), {kept, Run::kCombinedKeptAgain}}) {
    const JobResult* const second = session.Outcome(again);
    if (!Finished(second)) return report;
    if (const auto name = FindUnrepeatable(first->ranks, second->ranks)) {
      return {.assumptions = {{Assumption::kUnrepeatable, {{*name, 1}}}}};
    }
  }
  return report;
}

// Calls `compare` with each rank's trace, its result and the recording of its replay.
template <typename Comparison>
bool CompareRecordings(Session& session, const Comparison& compare) {
  const JobResult* const outcome = session.Outcome(Run::kCombined);
  const std::optional<std::filesystem::path> folder = session.recording_folder();
  if (!Finished(outcome) || !folder) return false;
  for (std::size_t i = 0; i < outcome->ranks.size(); ++i) {
    const RankResult& rank = outcome->ranks[i];
    const RankPaths& paths = session.job().paths.ranks[i];
    compare(ReadTrace(paths.trace, {}, paths.limits), rank,
            ReadTrace(ReplayRecordingPath(*folder, rank.rank), {}, paths.limits));
  }
  return true;
}

CheckReport RecordingMatches(Session& session) {
  CheckReport report;
  const auto compare = [&](const Trace& original, const RankResult& rank, const Trace& recording) {
    report.findings.Merge(CompareRecording(original, rank, recording), rank.rank);
  };
  return CompareRecordings(session, compare) ? report : NotRun();
}

CheckReport InnerCallsMatch(Session& session) {
  CheckReport report;
  std::int64_t compared = 0;
  const auto compare = [&](const Trace& original, const RankResult& rank, const Trace& recording) {
    const InnerCallComparison comparison = CompareInnerCalls(original, rank, recording);
    report.findings.Merge(comparison.findings, rank.rank);
    AddAssumptions(comparison.assumptions, report.assumptions);
    compared += comparison.compared;
  };
  if (!CompareRecordings(session, compare)) return NotRun();
  if (compared == 0) return NothingToCheck("no operator ran on its recorded kind of device");
  report.detail = Counted(compared, "operator");
  return report;
}

// Times differ from run to run, so those of the replay only add to the assumptions.
CheckReport KinetoShowsNoMore(Session& session) {
  if (!session.job().is_runnable()) return NotRun();
  if (!session.has_kineto_traces()) return NothingToCheck("no Kineto trace");
  CheckReport report;
  for (const RankSummary& rank : session.job().ranks) {
    report.findings.Merge(rank.unreplayed_kernels, rank.comms.rank);
  }
  if (std::ranges::none_of(session.job().ranks, &RankSummary::matches_kineto)) {
    return NothingToCheck("the Kineto trace is unreadable or of another recording");
  }
  if (const JobResult* const timed = session.Outcome(Run::kTimed); Finished(timed)) {
    for (const SkewedOperator& op : FindSkewedOperators(timed->ranks)) {
      report.assumptions[Assumption::kTimeShare][fmt::format(
          "{} took {:.3f} ms for the job's {:.3f}", op.name, op.ms, op.original_ms)] =
          std::llround(op.calls);
    }
  }
  return report;
}

CheckReport TimeIsTheJobs(Session& session) {
  if (!session.job().is_runnable()) return NotRun();
  const auto has_notes = [](const RankSummary& rank) { return rank.history.has_value(); };
  if (!std::ranges::all_of(session.job().ranks, has_notes)) return NothingToCheck("no notes");
  if (session.job().ranks.front().is_dry_run) return NothingToCheck("a dry run has no times");
  const JobResult* const timed = session.Outcome(Run::kTimed);
  if (timed == nullptr) return NotRun();
  if (!timed->finished) return {.findings = timed->findings};
  if (!CompareWithNotes(timed->ranks)) return NothingToCheck("it ran on another kind of device");
  const JobResult* const first = session.Outcome(Run::kCombined);
  if (!Finished(first)) return NotRun();
  return {.findings = FindMissingTime(timed->ranks, first->ranks)};
}

CheckReport OtherReplayerRuns(Session& session) {
  const Judgement* const judgement = session.JudgeOtherReplayer();
  if (judgement == nullptr) return NotRun();
  CheckReport report{judgement->of_the_run,
                     judgement->is_of_one_step ? "one of the job's steps" : ""};
  for (const ReplayComparison& rank : judgement->ranks) {
    AddAssumptions(rank.assumptions, report.assumptions);
  }
  return report;
}

template <Findings ReplayComparison::* kPart>
CheckReport OtherReplayerMatches(Session& session) {
  const Judgement* const judgement = session.JudgeOtherReplayer();
  if (judgement == nullptr || judgement->ranks.empty()) return NotRun();
  CheckReport report;
  for (std::size_t i = 0; i < judgement->ranks.size(); ++i) {
    report.findings.Merge(judgement->ranks[i].*kPart, session.job().ranks[i].comms.rank);
  }
  const bool has_any = kPart == &ReplayComparison::of_operators || session.has_collectives();
  return has_any || !report.findings.empty() ? report : NothingToCheck("no collectives");
}

CheckReport IsTimed(Session& session) {
  if (!session.job().is_runnable()) return NotRun();
  CheckReport report{.findings = session.MeasureTime()};
  if (!session.summary() || !session.summary()->time) {
    report.outcome = CheckOutcome::kNotRun;
    return report;
  }
  const StepTime& time = *session.summary()->time;
  report.detail = fmt::format("{:.3f} ms, the median of {} launches", time.median_ms(),
                              time.launches_ms.size());
  return report;
}

CheckReport NothingRegressed(Session& session) {
  const std::optional<Difference>& difference = session.CompareWithBaseline();
  if (!difference) return NotRun();
  CheckReport report;
  for (const Change& change : *difference) {
    if (change.effect > Change::Effect::kUndecided) break;
    report.complaints.push_back(Printable(change.Text()));
    report.outcome = HasRegressed(*difference) ? CheckOutcome::kFailed : CheckOutcome::kIncomplete;
  }
  return report;
}

constexpr auto kChecks = std::to_array<Check>({
    {"Static.EveryRankHasATrace", Level::kStatic,
     [](Session& session) { return StaticFindings(session, {"PATH"}); }},
    {"Static.FilesAreWhole", Level::kStatic,
     [](Session& session) { return StaticFindings(session, {"FILE"}); }},
    {"Static.GraphIsSound", Level::kStatic,
     [](Session& session) { return ContentFindings(session, {"GRAPH", "CHAKRA"}); }},
    {"Static.OperatorsAreWellFormed", Level::kStatic,
     [](Session& session) { return ContentFindings(session, {"OP", "TENSOR"}); }},
    {"Static.WorkIsVisible", Level::kStatic,
     [](Session& session) { return ContentFindings(session, {"WORK"}); }},
    {"Static.CollectivesAreWellFormed", Level::kStatic,
     [](Session& session) {
       const CheckReport report = ContentFindings(session, {"COMM"});
       return session.job().match || report.findings.Has(Severity::kError) ? report : NotRun();
     }},
    {"Static.RanksAgree", Level::kStatic,
     [](Session& session) {
       return session.job().findings.Has(Rule::kDeadlock) ? StaticFindings(session, {"MATCH"})
                                                          : CrossRankFindings(session, "MATCH");
     }},
    {"Static.NothingDeadlocks", Level::kStatic,
     [](Session& session) { return CrossRankFindings(session, "DEADLOCK"); }},
    {"Probe.EachSignatureRuns", Level::kProbe, Replays<Run::kProbe>},
    {"Replay.FitsInMemory", Level::kReplay, FitsInMemory},
    {"Replay.ComputeOnly", Level::kReplay, Replays<Run::kCompute>},
    {"Replay.CommOnly", Level::kReplay, Replays<Run::kComm>},
    {"Replay.Combined", Level::kReplay, Replays<Run::kCombined>},
    {"Replay.CollectiveResultsAreRight", Level::kReplay, CollectiveResultsAreRight},
    {"Replay.CombinedIsTheUnion", Level::kReplay, CombinedIsTheUnion},
    {"Replay.RecyclingKeepsResults", Level::kReplay, RecyclingKeepsResults},
    {"Replay.RecordingMatches", Level::kReplay, RecordingMatches},
    {"Replay.InnerCallsMatch", Level::kReplay, InnerCallsMatch},
    {"Replay.KinetoShowsNoMore", Level::kReplay, KinetoShowsNoMore},
    {"Replay.TimeIsTheJobs", Level::kReplay, TimeIsTheJobs},
    {"Replay.IsTimed", Level::kReplay, IsTimed,
     [](const ConformanceOptions& options) { return options.is_timed; }},
    {"Replayer.LeavesTraces", Level::kReplay, OtherReplayerRuns, nullptr, true},
    {"Replayer.OperatorsMatch", Level::kReplay,
     OtherReplayerMatches<&ReplayComparison::of_operators>, nullptr, true},
    {"Replayer.CollectivesMatch", Level::kReplay, OtherReplayerMatches<&ReplayComparison::of_calls>,
     nullptr, true},
    {"Replayer.BuffersComeFromCompute", Level::kReplay,
     OtherReplayerMatches<&ReplayComparison::of_buffers>, nullptr, true},
    {kBaselineCheck, Level::kStatic, NothingRegressed,
     [](const ConformanceOptions& options) { return options.baseline.has_value(); }},
});

}  // namespace

std::span<const Check> AllChecks() { return kChecks; }

}  // namespace et
