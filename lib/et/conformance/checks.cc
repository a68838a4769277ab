#include "et/conformance/checks.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>

#include "et/base/text.h"
#include "et/driver/comparisons.h"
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
  if (session.job().is_partial) return NotRun("it needs every rank's trace");
  return session.has_collectives() ? report : NothingToCheck("no collectives");
}

bool Finished(const JobResult* outcome) { return outcome != nullptr && outcome->finished; }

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
  std::int64_t operators = 0;
  std::int64_t collectives = 0;
  for (const RankResult& rank : outcome->ranks) {
    operators += rank.account.operators.replayed();
    collectives += rank.account.collectives.replayed();
  }
  CheckReport report{.findings = outcome->findings};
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
    if (!Finished(outcome)) return report.findings.empty() ? NotRun() : report;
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
  for (std::size_t i = 0; i < kept->ranks.size(); ++i) {
    report.findings.Merge(CompareRecycling(recycled->ranks[i], kept->ranks[i]),
                          kept->ranks[i].rank);
  }
  return report;
}

CheckReport RecordingMatches(Session& session) {
  const JobResult* const outcome = session.Outcome(Run::kCombined);
  const std::optional<std::filesystem::path> folder = session.recording_folder();
  if (!Finished(outcome) || !folder) return NotRun();
  CheckReport report;
  for (std::size_t i = 0; i < outcome->ranks.size(); ++i) {
    const RankResult& rank = outcome->ranks[i];
    const RankPaths& paths = session.job().paths.ranks[i];
    const Trace original = ReadTrace(paths.trace, {}, paths.limits);
    const Trace recording = ReadTrace(ReplayRecordingPath(*folder, rank.rank), {}, paths.limits);
    report.findings.Merge(CompareRecording(original, rank, recording), rank.rank);
  }
  return report;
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
    if (change.effect != Change::Effect::kWorse) break;
    report.complaints.push_back(Printable(change.Text()));
    report.outcome = CheckOutcome::kFailed;
  }
  return report;
}

constexpr auto kChecks = std::to_array<Check>({
    {"Static.EveryRankHasATrace", Level::kStatic,
     [](Session& session) { return StaticFindings(session, {"PATH"}); }},
    {"Static.FilesAreWhole", Level::kStatic,
     [](Session& session) { return StaticFindings(session, {"FILE"}); }},
    {"Static.GraphIsSound", Level::kStatic,
     [](Session& session) { return ContentFindings(session, {"GRAPH"}); }},
    {"Static.OperatorsAreWellFormed", Level::kStatic,
     [](Session& session) { return ContentFindings(session, {"OP", "TENSOR"}); }},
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
    {"Replay.IsTimed", Level::kReplay, IsTimed,
     [](const ConformanceOptions& options) { return options.is_timed; }},
    {kBaselineCheck, Level::kStatic, NothingRegressed,
     [](const ConformanceOptions& options) { return options.baseline.has_value(); }},
});

}  // namespace

std::span<const Check> AllChecks() { return kChecks; }

}  // namespace et
