#include "et/conformance/session.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>

#include "et/base/parallel.h"
#include "et/base/text.h"
#include "et/compare/comparisons.h"
#include "et/cost/memory_fit.h"
#include "et/driver/verify_collectives.h"

namespace et {
namespace {

CheckReport NotRun(std::string why = {}) {
  return {.detail = std::move(why), .outcome = CheckOutcome::kNotRun};
}
CheckReport NothingToCheck(std::string why) {
  return {.detail = std::move(why), .outcome = CheckOutcome::kNothingToCheck};
}

// The static rules ran when the job was loaded. A static check only selects the findings whose rule
// ids start with one of `families`.
CheckReport StaticFindings(const Runs& runs, std::initializer_list<std::string_view> families) {
  const auto is_selected = [&](const Finding& finding) {
    const std::string_view id = Describe(finding.rule).id;
    return IsOneOf(finding.rule == Rule::kDeadlock ? "DEADLOCK" : id.substr(0, id.find('-')),
                   families);
  };
  return {.findings = runs.static_findings().Where(is_selected)};
}

// Like StaticFindings, but if part of a file was unreadable, the check is "not run", not passed.
CheckReport ContentFindings(const Runs& runs, std::initializer_list<std::string_view> families) {
  CheckReport report = StaticFindings(runs, families);
  const bool are_whole = std::ranges::all_of(runs.job().ranks, &RankDigest::is_whole);
  return are_whole || report.findings.Has(Severity::kError) ? report : NotRun();
}

CheckReport CrossRankFindings(const Runs& runs, std::string_view family) {
  CheckReport report = StaticFindings(runs, {family});
  if (report.findings.Has(Severity::kError) || runs.job().has_untraced_ranks) return report;
  if (!runs.job().is_runnable()) return NotRun();
  if (runs.job().is_partial || runs.job().has_unrecorded_ranks()) {
    return NotRun("it needs every rank's trace");
  }
  return runs.job().has_collectives() ? report : NothingToCheck("no collectives");
}

CheckReport ReplicasAgree(Runs& runs) {
  const Job& job = runs.job();
  if (job.world_size == 1) return NothingToCheck("one rank");
  if (job.replica_findings) return StaticFindings(runs, {"SYNC"});
  if (!job.is_runnable() && !job.has_untraced_ranks) return NotRun();
  if (job.is_partial || job.has_unrecorded_ranks() || job.has_untraced_ranks) {
    return NotRun("it needs every rank's trace");
  }
  const auto has_notes = [](const RankDigest& rank) { return rank.history.has_value(); };
  return NotRun(std::ranges::all_of(job.ranks, has_notes)
                    ? "the notes have no parameters, or are from different runs"
                    : "it needs the notes that et_record writes beside each trace");
}

CheckReport FitsItsGpu(Runs& runs) {
  const std::optional<Machine>& machine = runs.options().machine;
  if (JudgeFit(runs.job(), machine)) return StaticFindings(runs, {"MEMORY"});
  return NothingToCheck(machine ? "the machine has no memory_gib" : "no --machine");
}

bool Finished(const JobResult* outcome) { return outcome != nullptr && outcome->finished; }

bool HasResults(const JobResult* outcome) {
  return Finished(outcome) && !outcome->findings.Has(Rule::kDeviceComputesNothing);
}

CheckReport FitsInMemory(Runs& runs) {
  if (!runs.job().is_runnable()) return NotRun();
  return {.findings = runs.MemoryShortage(/*recycles=*/true)};
}

template <Run kRun>
CheckReport Replays(Runs& runs) {
  if (kRun == Run::kComm && runs.job().is_runnable() && !runs.job().has_collectives()) {
    return NothingToCheck("no collectives");
  }
  const JobResult* const outcome = runs.Outcome(kRun);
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

CheckReport CollectiveResultsAreRight(Runs& runs) {
  const Job& job = runs.job();
  if (!job.is_runnable()) return NotRun();
  if (!job.has_collectives()) return NothingToCheck("no collectives");
  if (job.is_partial) return NotRun("the peers are emulated");
  CheckReport report;
  for (const Run run : {Run::kComm, Run::kCombined}) {
    const JobResult* const outcome = runs.Outcome(run);
    if (!HasResults(outcome)) return report.findings.empty() ? NotRun() : report;
    std::vector<std::int64_t> right =
        VerifyCollectives(job.Comms(), *job.match, outcome->ranks, report.findings);
    // For each rank, keep the smaller of the two runs' counts of correct collectives.
    std::ranges::transform(report.verified, right, right.begin(), std::ranges::min);
    report.verified = std::move(right);
  }
  return report;
}

CheckReport CombinedIsTheUnion(Runs& runs) {
  if (runs.job().is_runnable() && !runs.job().has_collectives()) {
    return NothingToCheck("no collectives");
  }
  const std::array modes = {runs.Outcome(Run::kCompute), runs.Outcome(Run::kComm),
                            runs.Outcome(Run::kCombined)};
  if (!std::ranges::all_of(modes, Finished)) return NotRun();
  CheckReport report;
  for (std::size_t i = 0; i < modes[2]->ranks.size(); ++i) {
    report.findings.Merge(CompareModes(modes[0]->ranks[i], modes[1]->ranks[i], modes[2]->ranks[i]),
                          modes[2]->ranks[i].rank);
  }
  return report;
}

CheckReport RecyclingKeepsResults(Runs& runs) {
  const JobResult* const recycled = runs.Outcome(Run::kCombined);
  if (!Finished(recycled)) return NotRun();
  CheckReport report{.findings = runs.MemoryShortage(/*recycles=*/false)};
  if (!report.findings.empty()) return report;
  const JobResult* const kept = runs.Outcome(Run::kCombinedKept);
  if (kept == nullptr) return NotRun();
  if (!kept->finished) return {.findings = kept->findings};
  if (!HasResults(kept)) return NotRun();
  for (std::size_t i = 0; i < kept->ranks.size(); ++i) {
    report.findings.Merge(CompareRecycling(recycled->ranks[i], kept->ranks[i]),
                          kept->ranks[i].rank);
  }
  if (!report.findings.Has(Rule::kRecyclingChangesResults)) return report;
  // Atomic adds and racing writes can make any two runs differ. So repeat both runs, and blame
  // recycling only if each run reproduces its own results.
  for (const auto& [first, again] :
       {std::pair(recycled, Run::kCombinedAgain), {kept, Run::kCombinedKeptAgain}}) {
    const JobResult* const second = runs.Outcome(again);
    if (!Finished(second)) return report;
    if (const auto name = FindUnrepeatable(first->ranks, second->ranks)) {
      return {.assumptions = {{Assumption::kUnrepeatable, {{*name, 1}}}}};
    }
  }
  return report;
}

CheckReport RecordingMatches(Runs& runs) {
  const JobResult* const outcome = runs.Outcome(Run::kCombined);
  if (!Finished(outcome)) return NotRun();
  CheckReport report;
  for (const RankResult& rank : outcome->ranks) {
    report.findings.Merge(rank.evidence.recording.missing_operators, rank.rank);
  }
  return report;
}

CheckReport InnerCallsMatch(Runs& runs) {
  const JobResult* const outcome = runs.Outcome(Run::kCombined);
  if (!Finished(outcome)) return NotRun();
  CheckReport report;
  std::int64_t compared = 0;
  for (const RankResult& rank : outcome->ranks) {
    const RecordingComparison& comparison = rank.evidence.recording;
    report.findings.Merge(comparison.missing_inner_calls, rank.rank);
    AddAssumptions(comparison.assumptions, report.assumptions);
    compared += comparison.inner_calls_compared;
  }
  if (compared == 0) return NothingToCheck("no operator ran on its recorded kind of device");
  report.detail = Counted(compared, "operator");
  return report;
}

// Times vary from run to run, so an operator with an unexpected time is reported as an assumption
// and never as a finding.
CheckReport KinetoShowsNoMore(Runs& runs) {
  if (!runs.job().is_runnable()) return NotRun();
  const std::vector<RankDigest>& ranks = runs.job().ranks;
  if (std::ranges::none_of(ranks, &RankDigest::is_profiled)) {
    const bool has_none =
        std::ranges::all_of(ranks, &std::string::empty, &RankDigest::kineto_fault);
    return NothingToCheck(has_none ? "no Kineto trace"
                                   : "the Kineto trace is unreadable or of another recording");
  }
  CheckReport report;
  for (const RankDigest& rank : ranks) {
    report.findings.Merge(rank.unreplayed_kernels, rank.comms.rank);
  }
  if (const JobResult* const timed = runs.Outcome(Run::kTimed); Finished(timed)) {
    for (const SkewedOperator& op : FindSkewedOperators(timed->ranks)) {
      report.assumptions[Assumption::kTimeShare]
                        [fmt::format("{} took {:.3f} ms in the replay and {:.3f} ms in the job",
                                     op.name, op.ms, op.original_ms)] = std::llround(op.calls);
    }
  }
  return report;
}

CheckReport TimeIsTheJobs(Runs& runs) {
  if (!runs.job().is_runnable()) return NotRun();
  const auto has_notes = [](const RankDigest& rank) { return rank.history.has_value(); };
  if (!std::ranges::all_of(runs.job().ranks, has_notes)) return NothingToCheck("no notes");
  if (runs.job().ranks.front().is_dry_run) return NothingToCheck("a dry run has no times");
  const JobResult* const timed = runs.Outcome(Run::kTimed);
  if (timed == nullptr) return NotRun();
  if (!timed->finished) return {.findings = timed->findings};
  if (!CompareWithNotes(timed->ranks)) return NothingToCheck("it ran on another kind of device");
  const JobResult* const first = runs.Outcome(Run::kCombined);
  if (!Finished(first)) return NotRun();
  return {.findings = FindMissingTime(timed->ranks, first->ranks)};
}

CheckReport OtherReplayerRuns(Runs& runs) {
  const Judgement* const judgement = runs.JudgeOtherReplayer();
  if (judgement == nullptr) return NotRun();
  CheckReport report{judgement->failures,
                     judgement->is_of_one_step ? "one of the job's steps" : ""};
  for (const ReplayComparison& rank : judgement->ranks) {
    AddAssumptions(rank.assumptions, report.assumptions);
  }
  return report;
}

template <Findings ReplayComparison::* kPart>
CheckReport OtherReplayerMatches(Runs& runs) {
  const Judgement* const judgement = runs.JudgeOtherReplayer();
  if (judgement == nullptr || judgement->ranks.empty()) return NotRun();
  CheckReport report;
  for (std::size_t i = 0; i < judgement->ranks.size(); ++i) {
    report.findings.Merge(judgement->ranks[i].*kPart, runs.job().ranks[i].comms.rank);
  }
  const bool has_any = kPart == &ReplayComparison::of_operators || runs.job().has_collectives();
  return has_any || !report.findings.empty() ? report : NothingToCheck("no collectives");
}

CheckReport IsTimed(Runs& runs) {
  if (!runs.job().is_runnable()) return NotRun();
  CheckReport report{.findings = runs.MeasureTime()};
  if (const std::optional<StepTime>& time = runs.time()) {
    report.detail = fmt::format("{:.3f} ms, the median of {} launches{}", time->median_ms(),
                                time->launches_ms.size(),
                                time->core_wait_share > kBusyShare ? " on a busy machine" : "");
  } else {
    report.outcome = CheckOutcome::kNotRun;
  }
  return report;
}

CheckReport NothingRegressed(Runs& runs) {
  const ConformanceOptions& options = runs.options();
  if (options.is_timed) runs.MeasureTime();
  const std::optional<Baseline>& before = options.baseline;
  const std::optional<Baseline> after = runs.CurrentBaseline();
  if (!before || !after || (options.is_timed && !(before->time && after->time))) return NotRun();
  if (before->time && after->time && before->time->device != after->time->device) {
    runs.Fail(
        UsageError(fmt::format("{} was timed on {}, but this replay ran on {}",
                               options.baseline_file, before->time->device, after->time->device)));
    return NotRun();
  }
  const Difference difference = Compare(*before, *after, options.tolerances);
  CheckReport report{.assumptions = AssumptionsOfGate(*after),
                     .difference = difference,
                     .notices = NoticesOfGate(*before, *after)};
  for (const Change& change : difference) {
    if (change.effect > Change::Effect::kUndecided) break;
    report.complaints.push_back(Printable(change.Brief().Text()));
    report.outcome = HasRegressed(difference) ? CheckOutcome::kFailed : CheckOutcome::kIncomplete;
  }
  return report;
}

constexpr auto kChecks = std::to_array<Check>({
    {"Static.EveryRankHasATrace", Level::kStatic,
     [](Runs& runs) { return StaticFindings(runs, {"PATH"}); }},
    {"Static.FilesAreWhole", Level::kStatic,
     [](Runs& runs) { return StaticFindings(runs, {"FILE"}); }},
    {"Static.GraphIsSound", Level::kStatic,
     [](Runs& runs) { return ContentFindings(runs, {"GRAPH", "CHAKRA"}); }},
    {"Static.OperatorsAreWellFormed", Level::kStatic,
     [](Runs& runs) { return ContentFindings(runs, {"OP", "TENSOR"}); }},
    {"Static.WorkIsVisible", Level::kStatic,
     [](Runs& runs) { return ContentFindings(runs, {"WORK"}); }},
    {"Static.CollectivesAreWellFormed", Level::kStatic,
     [](Runs& runs) {
       const CheckReport report = ContentFindings(runs, {"COMM"});
       return runs.job().match || runs.job().has_untraced_ranks ||
                      report.findings.Has(Severity::kError)
                  ? report
                  : NotRun();
     }},
    {"Static.RanksAgree", Level::kStatic,
     [](Runs& runs) {
       return runs.job().findings.Has(Rule::kDeadlock) ? StaticFindings(runs, {"MATCH"})
                                                       : CrossRankFindings(runs, "MATCH");
     }},
    {"Static.NothingDeadlocks", Level::kStatic,
     [](Runs& runs) { return CrossRankFindings(runs, "DEADLOCK"); }},
    {kReplicasCheck, Level::kStatic, ReplicasAgree},
    {"Static.FitsItsGpu", Level::kStatic, FitsItsGpu},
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
    {"Replayer.LeavesTraces", Level::kReplay, OtherReplayerRuns},
    {"Replayer.OperatorsMatch", Level::kReplay,
     OtherReplayerMatches<&ReplayComparison::of_operators>},
    {"Replayer.CollectivesMatch", Level::kReplay,
     OtherReplayerMatches<&ReplayComparison::of_calls>},
    {"Replayer.BuffersComeFromCompute", Level::kReplay,
     OtherReplayerMatches<&ReplayComparison::of_buffers>},
    {kBaselineCheck, Level::kStatic, NothingRegressed,
     [](const ConformanceOptions& options) { return options.baseline.has_value(); }},
});

}  // namespace

std::span<const Check> AllChecks() { return kChecks; }

}  // namespace et
