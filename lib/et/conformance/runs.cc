#include "et/conformance/runs.h"

#include <cmath>

#include "et/base/files.h"

namespace et {

Runs::Runs(std::filesystem::path path, Job job, ConformanceOptions options, Replayer& replayer)
    : path_(std::move(path)),
      job_(std::move(job)),
      options_(std::move(options)),
      replayer_(replayer) {
  // Leave hidden work to the replay, if one will run: it knows which libraries were loaded.
  const bool will_run =
      job_.is_runnable() &&
      (options_.level == Level::kProbe || !options_.other_replayer.empty() ||
       (options_.level == Level::kReplay && MemoryShortage(/*recycles=*/true).empty()));
  const auto stays = [&](const Finding& finding) {
    const auto has_it = [&](const RankDigest& rank) {
      return rank.comms.rank == finding.place.rank &&
             std::ranges::count(rank.unreplayed_kernels, finding.subject, &Finding::subject) > 0;
    };
    const bool is_repeated =
        finding.rule == Rule::kHiddenWork ||
        (finding.rule == Rule::kUnaccountedTime && options_.level == Level::kReplay &&
         std::ranges::any_of(job_.ranks, has_it));
    return !will_run || !is_repeated;
  };
  Findings findings = job_.findings.Where(stays);
  findings.Merge(job_.replica_findings.value_or(Findings()));
  findings.Merge(CheckFit(job_, options_.machine));
  findings_ = SeparateExpected(findings, options_.expected_failures);
}

template <typename T>
std::optional<T> Runs::ValueOrFail(Result<T> result) {
  if (result.ok()) return *std::move(result);
  error_ = result.error();
  return std::nullopt;
}

Findings Runs::MemoryShortage(bool recycles) const {
  std::vector<Cost> costs;
  for (const RankDigest& rank : job_.ranks) {
    costs.push_back(rank.cost);
    if (recycles) costs.back().peak_bytes = rank.cost.recycled_peak_bytes;
  }
  Findings findings;
  const std::optional<Finding> shortage = CheckMemory(costs, options_.available_memory);
  const auto processes = static_cast<int>(costs.size());
  if (shortage && UsesHostMemory(replayer_, options_.replay.device, processes)) {
    findings.Add(*shortage);
  }
  return findings;
}

// After one replay has crashed or hung, no other is started, since it would fail in the same way.
bool Runs::CanRun() const {
  const auto broke = [](const auto& entry) { return entry.second && !entry.second->finished; };
  return !error_ && job_.is_runnable() && !job_.findings.Has(Rule::kRecordedWithoutData) &&
         std::ranges::none_of(outcomes_, broke);
}

ReplayRequest Runs::RequestFor(Mode mode) const {
  ReplayRequest request = options_.replay;
  request.path = path_;
  request.job.plan.mode = mode;
  request.job.rank = job_.is_partial ? std::optional(job_.ranks.front().comms.rank) : std::nullopt;
  return request;
}

Result<JobResult> Runs::Start(Run run) {
  const bool only_computes = run == Run::kCompute || run == Run::kProbe;
  ReplayRequest request = RequestFor(only_computes       ? Mode::kCompute
                                     : run == Run::kComm ? Mode::kComm
                                                         : Mode::kFull);
  request.job.plan.recycle_storages =
      run == Run::kTimed ? !MemoryShortage(/*recycles=*/false).empty()
                         : run != Run::kCombinedKept && run != Run::kCombinedKeptAgain;
  request.warmup_iterations = run == Run::kTimed ? 1 : 0;
  request.iterations = 1;
  request.probes = run == Run::kProbe;
  request.verifies = !request.probes && run != Run::kTimed;
  if (run != Run::kCombined) return replayer_.Run(job_, request);
  // This process owns the folder, so that it is removed after a rank's crash too.
  const auto folder = replayer_.is_local()
                          ? TemporaryFolder::Create()
                          : TemporaryFolder::Create(std::filesystem::current_path());
  if (!folder.ok()) return folder.error();
  request.record_into = folder->path();
  request.compares_recording = true;
  return replayer_.Run(job_, request);
}

const JobResult* Runs::Outcome(Run run) {
  // Without collectives, the compute-only plan is the same as the combined one.
  if (run == Run::kCompute && !job_.has_collectives()) run = Run::kCombined;
  if (outcomes_.try_emplace(run).second && CanRun() &&
      (run == Run::kProbe || MemoryShortage(/*recycles=*/true).empty())) {
    outcomes_[run] = ValueOrFail(Start(run));
  }
  return Made(run);
}

const JobResult* Runs::Made(Run run) const {
  const auto found = outcomes_.find(run);
  return found != outcomes_.end() && found->second ? &*found->second : nullptr;
}

const Judgement* Runs::JudgeOtherReplayer() {
  if (!judgement_ && CanRun()) {
    judgement_ = ValueOrFail(JudgeReplayer(options_.other_replayer, path_, job_,
                                           options_.replay.job, options_.replay.timeout));
  }
  return judgement_ ? &*judgement_ : nullptr;
}

// Times several launches of the replay. Passes within one process share a memory layout and cores,
// so they understate the noise. Noise only adds time, so each launch counts with its fastest pass.
const Findings& Runs::MeasureTime() {
  constexpr int kLaunches = 7;
  if (timing_findings_) return *timing_findings_;
  Findings& findings = timing_findings_.emplace();
  if (!CanRun()) return findings;
  findings = MemoryShortage(/*recycles=*/false);
  if (!findings.empty()) return findings;
  ReplayRequest request = RequestFor(Mode::kFull);
  request.warmup_iterations = 2;
  request.iterations = 5;
  StepTime time;
  for (int launch = 0; launch < kLaunches; ++launch) {
    const std::optional<JobResult> outcome = ValueOrFail(replayer_.Run(job_, request));
    if (!outcome) return findings;
    if (!outcome->finished) return findings = outcome->findings;
    time.device = outcome->ranks.front().setup.device;
    time.launches_ms.push_back(std::ceil(IterationTimes(outcome->ranks).min * 1e3) / 1e3);
    for (const RankResult& rank : outcome->ranks) {
      time.core_wait_share = std::max(time.core_wait_share, rank.times.core_wait_share);
    }
  }
  std::ranges::sort(time.launches_ms);
  time_ = std::move(time);
  return findings;
}

std::optional<Baseline> Runs::CurrentBaseline() const {
  if (!job_.is_runnable() || job_.ranks.front().work == nullptr) return std::nullopt;
  Baseline baseline = MakeBaseline(job_, options_.machine);
  baseline.time = time_;
  return baseline;
}

}  // namespace et
