#include "et/timing/job_comparison.h"

#include <fmt/format.h>

#include <cmath>

#include "et/base/parallel.h"
#include "et/timing/pace.h"

namespace et {
namespace {

bool WorkDependsOnValues(const RankResult& rank, const std::string& name) {
  const auto is_assumed = [&](Assumption kind) {
    return rank.assumptions.contains(kind) && rank.assumptions.at(kind).contains(name);
  };
  return is_assumed(Assumption::kLibraryValues) ||
         (is_assumed(Assumption::kGeneratedValues) && FindOp(name).work_follows_values);
}

double OperatorMs(const std::string& name, int rank, std::span<const RankResult> ranks) {
  const auto own = std::ranges::find(ranks, rank, &RankResult::rank);
  if (own == ranks.end()) return 0;
  const std::vector<OperatorTime> times = OperatorTimes({&*own, 1});
  const auto found = std::ranges::find(times, name, &OperatorTime::name);
  return found != times.end() ? found->total_ms : 0;
}

// How long the plan's steps took in the job, if that is known.
std::optional<double> JobStepMs(const Plan& plan) {
  const JobTimes& times = plan.program->times;
  const bool is_whole_step = plan.options.mode == Mode::kFull || plan.comms.collectives.empty();
  if (!is_whole_step || !plan.options.subgraph.empty()) return std::nullopt;
  if (times.work_source == TimeSource::kNotes) {
    return times.unrecorded_step_ms ? std::optional(*times.unrecorded_step_ms * plan.StepCount())
                                    : std::nullopt;
  }
  std::optional<double> steps_ms;
  for (const ProfilerStep& step : plan.program->profiler_steps) {
    if (plan.profiler_step.value_or(step.number) != step.number) continue;
    if (!times.profiler_steps_ms.contains(step.number)) return std::nullopt;
    steps_ms = steps_ms.value_or(0) + times.profiler_steps_ms.at(step.number);
  }
  return steps_ms;
}

}  // namespace

std::optional<OriginalTime> AddJobTimes(const Plan& plan, Timeline& timeline, bool ran_on_gpu) {
  const Program& program = *plan.program;
  const JobTimes& times = program.times;
  if (times.work_source == TimeSource::kNone) {
    if (times.kineto_fault.empty()) return std::nullopt;
    return OriginalTime{.file = times.kineto_file, .fault = times.kineto_fault};
  }
  const bool is_from_notes = times.work_source == TimeSource::kNotes;
  OriginalTime original{.file = is_from_notes ? "the notes" : times.kineto_file,
                        .step_ms = JobStepMs(plan),
                        .is_comparable = times.is_on_gpu == ran_on_gpu,
                        .threads = is_from_notes ? std::optional(times.threads) : std::nullopt,
                        .core_wait_share = is_from_notes ? times.core_wait_share : 0};
  // Report gaps only if all compute is replayed; otherwise they would include the skipped compute.
  if (const Result<Pace> pace = FindPace(plan); pace.ok() && RunsAllCompute(plan.options)) {
    original.host_gaps_ms = pace->gaps_ms;
  }
  std::unordered_map<NodeId, NodeIndex> nodes;
  for (const Step& step : plan.steps) nodes.emplace(plan.NodeOf(step).id, step.node);
  std::map<std::string_view, double> longest_us;
  for (Span& span : timeline) {
    const auto node = nodes.find(span.node);
    if (span.kind != Span::Kind::kOperator || node == nodes.end()) continue;
    span.original_us = program.FactsOf(node->second).work_us;
    const SourceLocation* const place = program.Locate(node->second);
    if (place == nullptr || span.original_us <= longest_us[span.name]) continue;
    longest_us[span.name] = span.original_us.value_or(0);
    original.slowest_calls[span.name] = *place;
  }
  return original;
}

std::string BusyMachineNotice(std::span<const RankResult> ranks) {
  double in_job = 0;
  double in_replay = 0;
  for (const RankResult& rank : ranks) {
    if (rank.times.original) in_job = std::max(in_job, rank.times.original->core_wait_share);
    in_replay = std::max(in_replay, rank.times.core_wait_share);
  }
  std::string text;
  for (const auto& [who, share] : {std::pair("job", in_job), std::pair("replay", in_replay)}) {
    if (share <= kBusyShare) continue;
    text += fmt::format("{}the {} waited for a core {:.0f}% of the time",
                        text.empty() ? "The machine was busy, so these times are rough: " : " and ",
                        who, 100 * share);
  }
  return text.empty() ? "" : text + ".\n";
}

std::optional<TimeComparison> CompareWithNotes(std::span<const RankResult> ranks) {
  constexpr std::size_t kShown = 3;
  TimeComparison comparison{.replayed_step_ms = IterationTimes(ranks).p50,
                            .busy_machine = BusyMachineNotice(ranks)};
  for (const RankResult& rank : ranks) {
    const std::optional<OriginalTime>& original = rank.times.original;
    if (!original || !original->threads || !original->is_comparable) return std::nullopt;
    comparison.unrecorded_step_ms = std::max(comparison.unrecorded_step_ms, original->step_ms);
  }
  for (const OperatorTime& op : OperatorTimes(ranks)) {
    if (!op.original_ms) continue;
    comparison.replayed_ms += op.total_ms;
    comparison.recorded_ms += *op.original_ms;
    comparison.worst.push_back(op);
  }
  std::ranges::stable_sort(comparison.worst, std::greater(), [](const OperatorTime& op) {
    return std::abs(op.total_ms - op.original_ms.value_or(0));
  });
  if (comparison.worst.size() > kShown) comparison.worst.resize(kShown);
  return comparison;
}

// Times are noisy and machines differ. So an operator is reported only if it is several times too
// fast after allowing for this machine's speed-up over the job's. That speed-up is taken as the
// ratio of thread counts or the speed-up of the other operators, whichever is larger.
Findings FindMissingTime(std::span<const RankResult> ranks,
                         std::span<const RankResult> first_pass) {
  Findings findings;
  for (const RankResult& rank : ranks) {
    const std::optional<TimeComparison> all = CompareWithNotes({&rank, 1});
    if (!all) continue;
    const OriginalTime& original = *rank.times.original;
    std::vector<WorkEvidence> evidence;
    for (const OperatorTime& op : all->worst) {
      const double job_ms = op.original_ms.value_or(0);
      const double others_ms = all->replayed_ms - op.total_ms;
      const double speed =
          std::max({1.0, static_cast<double>(rank.setup.threads) / original.threads.value_or(1),
                    others_ms >= noise::kOperatorMs ? (all->recorded_ms - job_ms) / others_ms : 1});
      const double replay_ms =
          std::max(op.total_ms, original.step_ms ? 0 : OperatorMs(op.name, rank.rank, first_pass));
      if (!WorkDependsOnValues(rank, op.name) || job_ms < noise::kSpeedFactor * speed * replay_ms ||
          job_ms - op.total_ms < noise::kOperatorMs) {
        continue;
      }
      evidence.push_back({WorkEvidence::Kind::kLessTime, std::nullopt, op.name,
                          fmt::format("{} took {:.3f} ms in the replay and {:.3f} ms in the job",
                                      op.name, op.total_ms, job_ms),
                          (job_ms - op.total_ms) / all->recorded_ms});
      if (original.slowest_calls.contains(op.name)) {
        evidence.back().source = original.slowest_calls.at(op.name);
      }
    }
    findings.Merge(JudgeWork(evidence, JudgedAt::kReplay), rank.rank);
  }
  return findings;
}

}  // namespace et
