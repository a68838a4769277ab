#include "et/replay/pass_timer.h"

#include <algorithm>
#include <map>
#include <utility>

namespace et {

PassTimer::PassTimer(const Plan& plan, std::span<const PreparedComm> calls, Device& device)
    : plan_(plan), calls_(calls), device_(device), timed_calls_(calls.size()) {
  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    if (step.kind == Step::Kind::kCollective) timed_calls_[step.call].launch = index;
    if (step.kind == Step::Kind::kWait) timed_calls_[step.call].wait = index;
  }
}

void PassTimer::Start(Detail detail) {
  detail_ = detail;
  for (TimedCall& timed : timed_calls_) timed.time.reset();
  growth_.assign(detail == Detail::kCalls ? 0 : plan_.steps.size(), 0);
  device_.Mark(0);
}

void PassTimer::Mark(std::size_t step, bool is_end) {
  const bool counts_memory = detail_ == Detail::kStepsAndMemory;
  if (counts_memory && !is_end) growth_[step] = -device_.AllocatedBytes();
  device_.Mark(Slot(step, is_end));
  if (counts_memory && is_end) growth_[step] += device_.AllocatedBytes();
}

CallTime PassTimer::TimeOfCall(std::size_t call) const {
  const TimedCall& timed = timed_calls_[call];
  const double launch = device_.MicrosecondsTo(Slot(timed.launch, false));
  const double waited = device_.MicrosecondsTo(Slot(timed.wait, true));
  return {static_cast<float>(launch), static_cast<float>(waited),
          static_cast<float>(timed.time ? timed.time->running_us : waited - launch)};
}

// Adds a span of exposed communication if any `awaited` step belongs to a collective. Stream 0 was
// idle from `from_us` to `to_us`, waiting for those steps on other streams.
void PassTimer::AddExposed(std::span<const StepIndex> awaited, double from_us, double to_us,
                           Timeline& timeline) const {
  const auto step = std::ranges::find_if(
      awaited, [&](StepIndex index) { return plan_.steps[index].call != kNone; });
  if (step == awaited.end() || to_us <= from_us) return;
  const Collective& call = calls_[plan_.steps[*step].call].collective;
  timeline.push_back({.kind = Span::Kind::kExposed,
                      .node = call.node,
                      .name = std::string(ToString(call.kind)),
                      .start_us = from_us,
                      .duration_us = to_us - from_us});
}

Timeline PassTimer::MakeTimeline() const {
  Timeline timeline;
  std::map<int, double> busy_until;  // By group.
  double computed_until = 0;         // On stream 0.
  for (std::size_t index = 0; index < plan_.steps.size(); ++index) {
    const Step& step = plan_.steps[index];
    const double start = device_.MicrosecondsTo(Slot(index, false));
    Span span{.node = plan_.NodeOf(step).id,
              .name = std::string(plan_.NodeOf(step).name),
              .start_us = start,
              .duration_us = device_.MicrosecondsTo(Slot(index, true)) - start,
              .allocated_bytes = growth_[index]};
    const StreamStep* const own =
        plan_.streams.steps.empty() ? nullptr : &plan_.streams.steps[index];
    const bool holds_back_compute = own == nullptr || own->stream == 0;
    if (own != nullptr && holds_back_compute) {
      AddExposed(own->waits, std::exchange(computed_until, start + span.duration_us), start,
                 timeline);
    }
    if (step.call == kNone) {
      if (step.kind == Step::Kind::kOperator) timeline.push_back(std::move(span));
      continue;
    }
    const PreparedComm& call = calls_[step.call];
    span.kind = Span::Kind::kExposed;
    span.node = call.collective.node;
    span.name = ToString(call.collective.kind);
    if (holds_back_compute) timeline.push_back(span);
    if (step.kind == Step::Kind::kWait) continue;
    const std::optional<WorkTime>& time = timed_calls_[step.call].time;
    span.kind = Span::Kind::kCollective;
    span.duration_us = TimeOfCall(step.call).latency_us;
    span.allocated_bytes = 0;
    if (time && time->queued_us) {
      span.start_us += *time->queued_us;
    } else if (time) {
      span.start_us = std::max(start, busy_until[call.group]);
      if (call.batch != Batch::kContinues) {
        busy_until[call.group] = span.start_us + span.duration_us;
      }
    }
    timeline.push_back(std::move(span));
  }
  AddExposed(plan_.streams.joins, computed_until, device_.MicrosecondsTo(1), timeline);
  return timeline;
}

}  // namespace et
