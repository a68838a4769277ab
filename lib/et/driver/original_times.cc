#include "et/driver/original_times.h"

#include <fmt/format.h>

#include <optional>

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

}  // namespace et
