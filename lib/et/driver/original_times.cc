#include "et/driver/original_times.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <optional>
#include <unordered_map>

#include "et/ops/labels.h"
#include "et/trace/kineto.h"

namespace et {

Result<std::optional<double>> AddOriginalTimes(ByteSource& kineto, const Plan& plan,
                                               Timeline& timeline, const Limits& limits,
                                               bool* has_kernels) {
  const Result<KinetoTimes> times = ReadKinetoTimes(kineto, plan.trace(), limits);
  if (!times.ok()) return times.error();
  if (has_kernels != nullptr) *has_kernels = times->has_kernels;
  for (Span& span : timeline) {
    const auto work = times->work_us.find(span.node);
    if (span.kind == Span::Kind::kOperator && work != times->work_us.end()) {
      span.original_us = work->second;
    }
  }
  std::optional<double> steps_ms;
  const bool is_whole_step = plan.options.mode == Mode::kFull || plan.comms.collectives.empty();
  if (!is_whole_step || !plan.options.subgraph.empty()) return steps_ms;
  for (const ProfilerStep& step : plan.program->profiler_steps) {
    if (plan.profiler_step.value_or(step.number) != step.number) continue;
    const auto range =
        times->first_range_us.find(fmt::format("{}{}", kProfilerStepLabel, step.number));
    if (range == times->first_range_us.end()) return std::optional<double>();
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

}  // namespace et
