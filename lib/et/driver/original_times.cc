#include "et/driver/original_times.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>

#include "et/ops/labels.h"
#include "et/trace/kineto.h"

namespace et {

std::optional<double> AddOriginalTimes(const KinetoTimes& times, const Plan& plan,
                                       Timeline& timeline) {
  for (Span& span : timeline) {
    const auto work = times.work_us.find(span.node);
    if (span.kind == Span::Kind::kOperator && work != times.work_us.end()) {
      span.original_us = work->second;
    }
  }
  std::optional<double> steps_ms;
  const bool is_whole_step = plan.options.mode == Mode::kFull || plan.comms.collectives.empty();
  if (!is_whole_step || !plan.options.subgraph.empty()) return steps_ms;
  for (const ProfilerStep& step : plan.program->profiler_steps) {
    if (plan.profiler_step.value_or(step.number) != step.number) continue;
    const auto range =
        times.first_range_us.find(fmt::format("{}{}", kProfilerStepLabel, step.number));
    if (range == times.first_range_us.end()) return std::nullopt;
    steps_ms = steps_ms.value_or(0) + (range->second / 1000);
  }
  return steps_ms;
}

std::optional<OriginalTime> AddNotedTimes(const Plan& plan, Timeline& timeline) {
  const RankProgram& program = *plan.program;
  const Notes* const notes = program.notes.get();
  if (notes == nullptr || notes->is_dry_run) return std::nullopt;
  OriginalTime original{.file = "the notes", .threads = notes->threads};
  const bool is_whole_step = plan.options.mode == Mode::kFull || plan.comms.collectives.empty();
  if (is_whole_step && plan.options.subgraph.empty() && notes->unrecorded_step_ms) {
    const std::size_t steps =
        plan.profiler_step ? 1 : std::max<std::size_t>(program.profiler_steps.size(), 1);
    original.step_ms = *notes->unrecorded_step_ms * static_cast<double>(steps);
  }
  if (notes->is_on_gpu) return original;
  std::unordered_map<NodeId, NodeIndex> nodes;
  for (const Step& step : plan.steps) nodes.emplace(plan.NodeOf(step).id, step.node);
  std::map<std::string_view, double> longest_us;
  for (Span& span : timeline) {
    const auto node = nodes.find(span.node);
    if (span.kind != Span::Kind::kOperator || node == nodes.end()) continue;
    const OperatorNote* const note = program.notes.About(program.trace.nodes[node->second]);
    if (note == nullptr) continue;
    span.original_us = note->duration_us;
    if (note->duration_us <= longest_us[span.name]) continue;
    longest_us[span.name] = note->duration_us;
    if (const auto* location = program.notes.Locate(program.trace, program.tree, node->second)) {
      original.slowest_calls[span.name] = *location;
    }
  }
  return original;
}

Result<KinetoTimes> JobTimes::ReadKineto() const {
  if (!kineto_) return UsageError("it holds no Kineto trace of this rank");
  const auto source = OpenFile(*kineto_);
  if (!source.ok()) return source.error();
  return ReadKinetoTimes(**source, plan_.trace(), request_.job.limits);
}

Result<Pace> JobTimes::FindPace() const {
  Result<Pace> pace = ReadPace();
  if (!pace.ok()) return pace;
  // A page fault takes about a microsecond.
  const double longest_us =
      std::max(std::ranges::max(pace->beats, {}, &Pace::Beat::host_us).host_us, pace->page_faults);
  if (longest_us < std::chrono::duration<double, std::micro>(request_.timeout).count()) return pace;
  return UsageError(fmt::format(
      "the job's pace has a pause of {:.3g} s, which would pass for a stall; raise --timeout",
      longest_us / 1e6));
}

Result<Pace> JobTimes::ReadPace() const {
  if (!request_.kineto) {
    if (std::optional<Pace> pace = PaceByNotes(plan_)) return *std::move(pace);
  }
  if (plan_.steps.empty()) return Pace{.beats = {{}}};
  if (!kineto_ && !request_.kineto) {
    const Notes* const notes = plan_.program->notes.get();
    if (notes != nullptr && !notes->is_closed) {
      return UsageError("--pace recorded needs the job's times, and the notes are cut off");
    }
    return UsageError(notes != nullptr && notes->is_dry_run
                          ? "--pace recorded needs the job's times, and a dry run has none"
                          : "--pace recorded needs the job's times: record it with et_record, or "
                            "name its Kineto trace with --kineto");
  }
  const Result<KinetoTimes> times = ReadKineto();
  if (times.ok()) {
    if (std::optional<Pace> pace = PaceByKineto(plan_, *times)) return *std::move(pace);
  }
  return UsageError(fmt::format(
      "--pace recorded cannot use {}: {}", kineto_.value_or(request_.kineto.value_or("")).string(),
      times.ok() ? "no operator matches the trace" : times.error().message));
}

std::optional<OriginalTime> JobTimes::Compare(Timeline& timeline, bool ran_on_gpu) const {
  const Notes* const notes = plan_.program->notes.get();
  std::optional<Pace> pace;
  if (!request_.kineto) pace = PaceByNotes(plan_);
  std::optional<OriginalTime> original;
  if (notes != nullptr && !request_.kineto && !(kineto_ && notes->is_on_gpu)) {
    original = AddNotedTimes(plan_, timeline);
    if (original) original->is_comparable = notes->is_on_gpu == ran_on_gpu;
  } else if (kineto_ || request_.kineto) {
    original.emplace(kineto_.value_or(request_.kineto.value_or("")).string());
    if (const Result<KinetoTimes> times = ReadKineto(); times.ok()) {
      original->step_ms = AddOriginalTimes(*times, plan_, timeline);
      original->is_comparable = times->has_kernels == ran_on_gpu;
      if (!pace) pace = PaceByKineto(plan_, *times);
    } else {
      original->fault = times.error().message;
    }
  }
  // Otherwise the gaps hold the work that was left out.
  if (original && pace && RunsAllCompute(plan_.options)) original->host_gaps_ms = pace->gaps_ms;
  return original;
}

}  // namespace et
