#include "et/conformance/session.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "et/conformance/checks.h"
#include "et/driver/measurements.h"
#include "et/launch/memory.h"
#include "et/rules/finding_lines.h"

namespace et {

Session::Session(std::filesystem::path path, JobAnalysis job, ConformanceOptions options,
                 Replayer& replayer, std::vector<RankProfile> profiles)
    : path_(std::move(path)),
      job_(std::move(job)),
      options_(std::move(options)),
      replayer_(replayer),
      profiles_(std::move(profiles)) {
  if (!profiles_.empty() && job_.is_runnable()) {
    traffic_ = MeasureTraffic(job_);
    summary_ = Summarize(job_, profiles_, *traffic_);
    if (const std::optional<Machine>& machine = options_.machine) {
      Result<Estimate> estimate = EstimateJob(job_, profiles_, *machine, /*draws_timelines=*/true);
      if (estimate.ok()) {
        estimate_ = *std::move(estimate);
      } else {
        error_ = estimate.error();
      }
    }
  }
  // A run reports what it stood in, with the libraries that it loaded.
  const bool will_run = job_.is_runnable() &&
                        (options_.level == Level::kProbe || !options_.other_replayer.empty() ||
                         (options_.level == Level::kReplay && !MemoryShortage(/*recycles=*/true)));
  Findings findings;
  for (const Finding& finding : job_.findings) {
    const auto is_the_same = [&](const RankSummary& rank) {
      return rank.comms.rank == finding.place.rank &&
             std::ranges::count(rank.unreplayed_kernels, finding.subject, &Finding::subject) > 0;
    };
    const bool is_repeated =
        finding.rule == Rule::kHiddenWork ||
        (finding.rule == Rule::kUnaccountedTime && options_.level == Level::kReplay &&
         std::ranges::any_of(job_.ranks, is_the_same));
    if (!will_run || !is_repeated) findings.Add(finding);
  }
  job_.findings = SeparateExpected(findings, options_.expected_failures);
}

bool Session::has_kineto_traces() const {
  return std::ranges::any_of(job_.paths.ranks,
                             [](const RankPaths& rank) { return rank.kineto.has_value(); });
}

std::vector<std::string> Session::CheckNames() const {
  std::vector<std::string> names;
  for (const Check& check : AllChecks()) {
    if (check.is_asked_for != nullptr && !check.is_asked_for(options_)) continue;
    const bool is_of_the_level = check.level == options_.level &&
                                 check.is_of_other_replayer != options_.other_replayer.empty();
    if (check.level == Level::kStatic || is_of_the_level) {
      names.emplace_back(check.name);
    }
  }
  return names;
}

bool Session::has_collectives() const {
  return std::ranges::any_of(
      job_.ranks, [](const RankSummary& rank) { return !rank.comms.collectives.empty(); });
}

std::optional<Finding> Session::MemoryShortage(bool recycles) const {
  std::vector<Cost> costs;
  for (const RankSummary& rank : job_.ranks) {
    costs.push_back(rank.cost);
    if (recycles) costs.back().peak_bytes = rank.cost.recycled_peak_bytes;
  }
  std::optional<Finding> shortage = CheckMemory(costs, options_.available_memory);
  const auto processes = static_cast<int>(costs.size());
  if (shortage && !UsesHostMemory(replayer_, options_.replay.device, processes)) shortage.reset();
  return shortage;
}

std::optional<std::filesystem::path> Session::recording_folder() const {
  return recordings_ ? std::optional(recordings_->path()) : std::nullopt;
}

void Session::NoteVerified(const std::vector<std::int64_t>& counts) {
  if (verified_.empty()) verified_ = counts;
  for (std::size_t i = 0; i < counts.size(); ++i) {
    verified_[i] = std::min(verified_[i], counts[i]);
  }
}

ReplayRequest Session::RequestFor(Mode mode) const {
  ReplayRequest request = options_.replay;
  request.path = path_;
  request.job.plan.mode = mode;
  request.job.rank = job_.is_partial ? std::optional(job_.ranks.front().comms.rank) : std::nullopt;
  return request;
}

Result<JobResult> Session::Start(Run run) {
  const bool only_computes = run == Run::kCompute || run == Run::kProbe;
  ReplayRequest request = RequestFor(only_computes       ? Mode::kCompute
                                     : run == Run::kComm ? Mode::kComm
                                                         : Mode::kFull);
  request.job.plan.recycle_storages =
      run == Run::kTimed ? MemoryShortage(/*recycles=*/false).has_value()
                         : run != Run::kCombinedKept && run != Run::kCombinedKeptAgain;
  request.warmup_iterations = run == Run::kTimed ? 1 : 0;
  request.iterations = 1;
  request.probes = run == Run::kProbe;
  request.verifies = !request.probes && run != Run::kTimed;
  if (run == Run::kCombined) {
    auto folder = replayer_.is_local() ? TemporaryFolder::Create()
                                       : TemporaryFolder::Create(std::filesystem::current_path());
    if (!folder.ok()) return folder.error();
    request.record_into = recordings_.emplace(*std::move(folder)).path();
  }
  return replayer_.Run(job_, request);
}

// What crashed or stalled once would only do so again.
bool Session::IsHopeless() const {
  return error_ || std::ranges::any_of(outcomes_, [](const auto& entry) {
           return entry.second && !entry.second->finished;
         });
}

const JobResult* Session::Outcome(Run run) {
  // Without collectives the two modes have one plan.
  if (run == Run::kCompute && !has_collectives()) run = Run::kCombined;
  if (!outcomes_.contains(run)) {
    std::optional<JobResult>& outcome = outcomes_[run];
    if (!IsHopeless() && job_.is_runnable() && !job_.findings.Has(Rule::kRecordedWithoutData) &&
        (run == Run::kProbe || !MemoryShortage(/*recycles=*/true))) {
      Result<JobResult> started = Start(run);
      if (started.ok()) {
        outcome = *std::move(started);
      } else {
        error_ = started.error();
      }
    }
  }
  const std::optional<JobResult>& outcome = outcomes_[run];
  return outcome ? &*outcome : nullptr;
}

const Judgement* Session::JudgeOtherReplayer() {
  if (!judgement_ && !error_ && job_.is_runnable() &&
      !job_.findings.Has(Rule::kRecordedWithoutData)) {
    Result<Judgement> judged = JudgeReplayer(options_.other_replayer, path_, job_,
                                             options_.replay.job, options_.replay.timeout);
    if (judged.ok()) {
      judgement_ = *std::move(judged);
    } else {
      error_ = judged.error();
    }
  }
  return judgement_ ? &*judgement_ : nullptr;
}

// Passes of one process share its luck with memory and cores, so only launches show the noise.
const Findings& Session::MeasureTime() {
  constexpr int kLaunches = 7;
  if (timing_findings_) return *timing_findings_;
  Findings& findings = timing_findings_.emplace();
  if (!summary_ || IsHopeless()) return findings;
  if (const auto shortage = MemoryShortage(/*recycles=*/false)) {
    findings.Add(*shortage);
    return findings;
  }
  ReplayRequest request = RequestFor(Mode::kFull);
  request.warmup_iterations = 2;
  request.iterations = 5;
  StepTime time;
  for (int launch = 0; launch < kLaunches; ++launch) {
    const Result<JobResult> outcome = replayer_.Run(job_, request);
    if (!outcome.ok()) {
      error_ = outcome.error();
      return findings;
    }
    if (!outcome->finished) return findings = outcome->findings;
    time.device = outcome->ranks.front().setup.device;
    time.launches_ms.push_back(std::ceil(IterationTimes(outcome->ranks).p50 * 1e3) / 1e3);
  }
  std::ranges::sort(time.launches_ms);
  summary_->time = std::move(time);
  return findings;
}

const std::optional<Difference>& Session::CompareWithBaseline() {
  if (!summary_ || difference_) return difference_;
  const JobSummary& baseline = options_.baseline->summary;
  if (options_.is_timed) {
    MeasureTime();
    if (!summary_->time || !baseline.time) return difference_;
    if (summary_->time->device != baseline.time->device) {
      error_ = UsageError(fmt::format("{} was timed on {}, but this replay ran on {}",
                                      options_.baseline->file, baseline.time->device,
                                      summary_->time->device));
      return difference_;
    }
  }
  return difference_ = Compare(baseline, *summary_, options_.tolerances);
}

// An error shows that the job is broken, whichever release finds it.
bool Session::IsNewToBaseline(const Finding& finding) const {
  if (!options_.baseline || finding.severity() == Severity::kError) return false;
  const JobSummary& baseline = options_.baseline->summary;
  return (IsNewTo(baseline, finding.rule) || finding.added_in > baseline.rules_version) &&
         !baseline.findings.contains(std::string(Describe(finding.rule).id));
}

bool Session::IsExpected(const Finding& finding) const {
  return IsNewToBaseline(finding) || IsListed(finding, options_.expected_failures);
}

CheckResult Session::RunCheck(const std::string& name) {
  const Check& check = *std::ranges::find(AllChecks(), name, &Check::name);
  const CheckReport report = check.run(*this);
  CheckResult result{.name = name, .detail = report.detail, .complaints = report.complaints};
  assumptions_[name] = report.assumptions;
  Findings standing;
  Severity worst = Severity::kWarning;
  bool has_known_failure = false;
  for (const Finding& finding : SeparateExpected(report.findings, options_.expected_failures)) {
    // Every mode meets the same operators, and each fault is counted once.
    const bool is_repeat = std::ranges::any_of(replay_findings_, [&](const Finding& other) {
      return other.rule == finding.rule && other.place.rank == finding.place.rank &&
             other.subject == finding.subject && other.naming_entries == finding.naming_entries;
    });
    if (check.level != Level::kStatic && !is_repeat) replay_findings_.Add(finding);
    const Severity severity = SeverityOf(finding, options_.is_strict);
    if (severity == Severity::kWarning) continue;
    has_known_failure = has_known_failure || IsExpected(finding);
    if (IsExpected(finding)) continue;
    worst = std::max(worst, severity);
    standing.Add(finding);
    for (const Place& place : finding.place.rank ? std::vector{finding.place} : finding.involves) {
      if (place.rank) result.ranks.insert(*place.rank);
    }
  }
  std::ranges::move(FindingLines(standing, &job_), std::back_inserter(result.complaints));
  result.outcome = has_known_failure ? CheckOutcome::kKnownFailure
                                     : report.outcome.value_or(CheckOutcome::kPassed);
  if (worst != Severity::kWarning) {
    result.outcome = worst == Severity::kError ? CheckOutcome::kFailed : CheckOutcome::kIncomplete;
  }
  return results_[name] = result;
}

void Session::AddKitFindings(Certificate& certificate) const {
  const std::size_t left_out = certificate.checks.size() - results_.size();
  if (left_out > 0) {
    certificate.findings.Add(
        Rule::kFilteredRun, std::nullopt,
        fmt::format("a filter left out {} of {} checks", left_out, certificate.checks.size()));
  }
  // An entry may be about a check that did not get to run.
  if (left_out > 0 || (!job_.is_runnable() && options_.level != Level::kStatic)) return;
  for (const ExpectedFailure& entry : options_.expected_failures) {
    // So that one list serves this level and the others.
    if (options_.level == Level::kStatic
            ? Describe(entry.rule).id.starts_with("REPLAY-")
            : entry.rule == Rule::kHiddenWork || entry.rule == Rule::kUnaccountedTime) {
      continue;
    }
    if (std::ranges::any_of(certificate.findings,
                            [&](const Finding& finding) { return entry.Matches(finding); })) {
      continue;
    }
    if (Describe(entry.rule).narrowed_in > entry.rules_version) {
      certificate.notices.push_back(fmt::format(
          "\"{}\" no longer occurs, and its rule has changed since the list was written. Remove "
          "it, and start the list with \"# rules: {}\".",
          entry.line, RulesVersion()));
      continue;
    }
    if (options_.shares_expected_failures) {
      certificate.idle_entries.insert(entry.line);
      continue;
    }
    certificate.findings.Add(Rule::kStaleExpectation, std::nullopt,
                             fmt::format("\"{}\" is expected, but no longer occurs", entry.line),
                             entry.line);
  }
}

void Session::GatherAssumptions(Certificate& certificate) const {
  if (!job_.is_runnable() || !job_.match) return;
  certificate.assumptions = StaticAssumptions(job_);
  if (options_.level != Level::kStatic) {
    // Only the ranks know which libraries loaded, and so which code ran.
    certificate.assumptions.erase(Assumption::kEquivalent);
    certificate.assumptions.erase(Assumption::kInductorKernels);
  }
  if (difference_ && options_.baseline && summary_) {
    AddAssumptions(AssumptionsOfGate(options_.baseline->summary, *summary_),
                   certificate.assumptions);
  }
  for (const auto& [check, assumptions] : assumptions_) {
    AddAssumptions(assumptions, certificate.assumptions);
  }
}

void Session::AddRanks(Certificate& certificate) const {
  for (const RankSummary& rank : job_.ranks) {
    certificate.ranks.push_back({rank.comms.rank, rank.file, rank.account});
  }
  for (std::size_t i = 0; i < verified_.size(); ++i) {
    certificate.ranks[i].collectives_verified = verified_[i];
  }
  for (std::size_t i = 0; judgement_ && i < judgement_->ranks.size(); ++i) {
    const ReplayComparison& compared = judgement_->ranks[i];
    RankCertificate& rank = certificate.ranks[i];
    rank.account = compared.account;
    rank.operators_replayed = compared.account.operators.total() - compared.operators_missed;
    rank.collectives_replayed = compared.account.collectives.total() - compared.calls_missed;
  }
  const auto entry = outcomes_.find(options_.level == Level::kProbe ? Run::kProbe : Run::kCombined);
  if (entry == outcomes_.end()) return;
  const std::optional<JobResult>& outcome = entry->second;
  for (std::size_t i = 0;
       outcome && outcome->ranks.size() == job_.ranks.size() && i < job_.ranks.size(); ++i) {
    const RankResult& result = outcome->ranks[i];
    if (!result.finished) continue;
    RankCertificate& rank = certificate.ranks[i];
    rank.account = result.account;
    rank.operators_replayed = result.account.operators.replayed();
    rank.collectives_replayed = result.account.collectives.replayed();
    rank.substituted = result.substituted;
  }
}

void Session::AddFigures(Certificate& certificate) const {
  if (!estimate_) return;
  certificate.overview = MakeOverview(job_, profiles_, *estimate_);
  certificate.traffic = traffic_;
  const auto combined = outcomes_.find(Run::kCombined);
  const std::span<const RankResult> replayed = combined != outcomes_.end() && combined->second
                                                   ? combined->second->ranks
                                                   : std::span<const RankResult>();
  // One chart has one clock, so an estimate is never drawn beside a measurement.
  certificate.are_timelines_measured = replayed.size() == job_.ranks.size() &&
                                       std::ranges::none_of(replayed, [](const RankResult& rank) {
                                         return rank.times.timeline.empty();
                                       });
  for (std::size_t i = 0; i < job_.ranks.size(); ++i) {
    RankCertificate& rank = certificate.ranks[i];
    rank.flops = job_.ranks[i].cost.flops;
    rank.bytes_sent = traffic_->bytes_sent[i];
    rank.peak_bytes = job_.ranks[i].cost.peak_bytes;
    rank.timeline = certificate.are_timelines_measured ? Coarsen(replayed[i].times.timeline)
                                                       : estimate_->ranks[i].timeline;
    rank.live_bytes = profiles_[i].live_bytes;
  }
  // That pass has no checks in it.
  const auto timed = outcomes_.find(Run::kTimed);
  if (timed == outcomes_.end() || !timed->second || !timed->second->finished) return;
  Breakdown& average = certificate.replayed.emplace();
  const auto count = static_cast<double>(job_.ranks.size());
  for (const RankResult& rank : timed->second->ranks) {
    const Breakdown own = BreakDown(rank.times.timeline);
    average.compute_ms += own.compute_ms / count;
    average.communication_ms += own.communication_ms / count;
    average.exposed_ms += own.exposed_ms / count;
  }
}

void Session::ApplyBaseline(Certificate& certificate) const {
  if (!options_.baseline) return;
  certificate.baseline = options_.baseline->file;
  certificate.difference = difference_;
  std::vector<std::string>& notices = certificate.notices;
  if (difference_) {
    std::ranges::move(WhatIsNotCompared(options_.baseline->summary, *summary_),
                      std::back_inserter(notices));
  }
  for (const Finding& finding : certificate.findings) {
    if (!IsNewToBaseline(finding) ||
        SeverityOf(finding, options_.is_strict) == Severity::kWarning) {
      continue;
    }
    const std::string notice = NewRuleNotice(finding.rule);
    if (std::ranges::count(notices, notice) == 0) notices.push_back(notice);
  }
  if (difference_ && HasRegressed(*difference_) && certificate.verdict < Verdict::kRegressed) {
    certificate.verdict = Verdict::kRegressed;
    certificate.reason = difference_->front().Text();
    certificate.remedy =
        job_.is_partial && options_.baseline->summary.ranks.size() > 1
            ? "The baseline is of a whole job. Pass the folder of all its ranks, without --rank."
            : "If the change is meant, run with --write-baseline and commit the file.";
  } else if (difference_ && IsUndecided(*difference_) &&
             certificate.verdict < Verdict::kIncomplete) {
    certificate.verdict = Verdict::kIncomplete;
    certificate.reason = difference_->front().Text();
    certificate.remedy =
        "Time the job on a quiet machine. If it is no slower, run with --write-baseline and commit "
        "the file.";
  } else if (!difference_ && certificate.verdict == Verdict::kKnownFailures) {
    certificate.verdict = Verdict::kIncomplete;
    certificate.reason = "an expected failure kept the job from being compared with its baseline";
    certificate.remedy = "Mend that failure, or run without --baseline.";
  }
}

void Session::DecideVerdict(Certificate& certificate) const {
  certificate.verdict = Verdict::kCertified;
  for (const Finding& finding : certificate.findings) {
    const Severity severity = SeverityOf(finding, options_.is_strict);
    if (severity == Severity::kWarning) continue;
    Verdict verdict = severity == Severity::kError ? Verdict::kNonconformant : Verdict::kIncomplete;
    if (finding.rule == Rule::kStaleExpectation) verdict = Verdict::kRegressed;
    if (IsExpected(finding)) verdict = Verdict::kKnownFailures;
    if (verdict <= certificate.verdict) continue;
    certificate.verdict = verdict;
    Findings decisive;
    decisive.Add(finding);
    certificate.reason = FindingLines(decisive, &job_).front();
    certificate.remedy = severity == finding.severity()
                             ? finding.remedy()
                             : "--strict counts this warning as an error. Mend it, or list it with "
                               "--expect-failures.";
  }
}

Result<Certificate> Session::Conclude() const {
  if (error_) return *error_;
  Certificate certificate{.path = path_.string(),
                          .level = options_.level,
                          .is_strict = options_.is_strict,
                          .world_size = job_.world_size,
                          .findings = job_.findings};
  certificate.findings.Merge(replay_findings_);
  for (const std::string& name : CheckNames()) {
    certificate.checks.push_back(results_.contains(name) ? results_.at(name) : CheckResult{name});
  }
  AddKitFindings(certificate);
  GatherAssumptions(certificate);
  AddRanks(certificate);
  if (const auto timed = outcomes_.find(Run::kTimed); timed != outcomes_.end()) {
    const std::optional<JobResult>& outcome = timed->second;
    if (outcome && outcome->finished && !outcome->findings.Has(Rule::kDeviceComputesNothing)) {
      certificate.time = CompareWithNotes(outcome->ranks);
    }
  }
  AddFigures(certificate);
  DecideVerdict(certificate);
  ApplyBaseline(certificate);
  certificate.finding_lines = FindingLines(certificate.findings, &job_);
  // The promise of a certificate rests on this, and not on every failure leaving a finding.
  const auto not_run =
      std::ranges::find(certificate.checks, CheckOutcome::kNotRun, &CheckResult::outcome);
  if (certificate.verdict == Verdict::kCertified && not_run != certificate.checks.end()) {
    return MachineError(fmt::format("{} could not run, and no finding says why", not_run->name));
  }
  return certificate;
}

}  // namespace et
