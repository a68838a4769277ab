#include "et/timing/pace.h"
#include "et/base/parallel.h"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <utility>

namespace et {
namespace {

// An operator shorter than this is mostly dispatch, and the recording overhead blurs its start.
constexpr double kMostDispatchUs = 100;

struct Moment {
  double us = 0;
  std::optional<double> idle_us;  // How long the thread has been off the CPU so far.
  NodeIndex node = 0;             // The first node that has not begun.
  std::int32_t thread = 0;
};

struct NodeTimes {
  Moment begin;
  Moment end;
};

// When each step of a plan began and ended in the job.
class HostTimeline {
 public:
  explicit HostTimeline(const Plan& plan)
      : plan_(plan),
        nodes_(plan.nodes()),
        calls_(plan.program->times.backend_calls),
        recorded_before_(1) {
    std::ranges::sort(calls_, {}, &HostTimes::end_us);
    for (const Node& node : nodes_) {
      recorded_before_.push_back(recorded_before_.back() + (node.is_added() ? 0 : 1));
    }
    for (const Step& step : plan.steps) {
      steps_.push_back(step.kind == Step::Kind::kWait ? std::nullopt : TimesOf(step.node));
    }
  }

  bool empty() const { return std::ranges::none_of(steps_, &std::optional<NodeTimes>::has_value); }
  double recorded_nodes() const { return recorded_before_.back(); }

  // Estimates the recording overhead of one node: the 10th percentile of (time between two steps'
  // starts) / (nodes between them). The quickest steps consist of almost nothing but overhead.
  double EstimateOverheadUs() const {
    std::vector<double> times;
    const NodeTimes* last = nullptr;
    for (const std::optional<NodeTimes>& step : steps_) {
      if (!step) continue;
      if (last != nullptr && NodesBetween(last->begin, step->begin) > 0) {
        times.push_back((step->begin.us - last->begin.us) / NodesBetween(last->begin, step->begin));
      }
      last = &*step;
    }
    std::ranges::sort(times);
    return times.empty() ? 0 : std::max(times[times.size() / 10], 0.0);
  }

  // The start and end of the selected profiler steps. Falls back to `whole`, which may be empty.
  std::optional<NodeTimes> Bounds(std::optional<NodeTimes> whole) const {
    if (!plan_.options.subgraph.empty()) return std::nullopt;
    std::optional<NodeTimes> bounds;
    for (const ProfilerStep& step : plan_.program->profiler_steps) {
      if (plan_.profiler_step.value_or(step.number) != step.number) continue;
      const std::optional<NodeTimes> times = TimesOf(step.begin);
      if (!times) return plan_.profiler_step ? std::nullopt : whole;
      bounds = {bounds.value_or(*times).begin, times->end};
    }
    return bounds ? bounds : whole;
  }

  // `overhead_us` is the recording overhead of one node that the times still include.
  Pace MakePace(const std::optional<NodeTimes>& bounds, double overhead_us) const {
    Pace pace;
    std::optional<Moment> reached = bounds ? std::optional(bounds->begin) : std::nullopt;
    double dispatch_us = 0;  // The previous step's duration, if it was mostly dispatch.
    // Unlike `dispatch_us`, these two totals still include the recording overhead.
    double all_gaps_us = 0;
    double all_dispatch_us = 0;
    const auto advance = [&](const Moment& to) {
      if (!reached || to.us < reached->us) return std::exchange(dispatch_us, 0);
      const double gap_us = to.us - reached->us - WaitingUs(*reached, to);
      all_gaps_us += gap_us;
      return std::exchange(dispatch_us, 0) + gap_us - (overhead_us * NodesBetween(*reached, to));
    };
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      const std::optional<NodeTimes>& step = steps_[index];
      Pace::Beat& beat = pace.beats.emplace_back(0, true);
      beat.host_us = step ? advance(step->begin) : std::exchange(dispatch_us, 0);
      if (plan_.steps[index].kind == Step::Kind::kWait) continue;
      if (!step) {
        reached.reset();  // Skip the gaps around an untimed step: they would include its time.
      } else if (!reached || step->end.us > reached->us) {
        const double took_us = step->end.us - step->begin.us;
        const double own_us = took_us - (overhead_us * NodesBetween(step->begin, step->end));
        beat.sets_own_time = own_us >= kMostDispatchUs;
        if (!beat.sets_own_time) {
          dispatch_us = own_us;
          all_dispatch_us += took_us;
        }
        reached = step->end;
      }
    }
    pace.beats.push_back({bounds ? advance(bounds->end) : dispatch_us});
    double host_us = 0;
    for (const Pace::Beat& beat : pace.beats) host_us += beat.host_us;
    if (host_us > 0 && all_gaps_us > 0) {
      pace.gaps_ms = host_us * all_gaps_us / (all_gaps_us + all_dispatch_us) / 1000;
    }
    return pace;
  }

 private:
  // A node that the builder added has no times, so it takes those of its nearest recorded ancestor.
  std::optional<NodeTimes> TimesOf(NodeIndex index) const {
    const CallTree& tree = plan_.program->tree;
    while (index != kNoNode && nodes_[index].is_added()) index = tree.parent(index);
    const std::optional<HostTimes> times =
        index != kNoNode ? plan_.program->FactsOf(index).host : std::nullopt;
    if (!times) return std::nullopt;
    const auto inner = tree.descendants(index);
    const NodeIndex after = std::max(index, inner.empty() ? index : inner.back()) + 1;
    const std::int32_t thread = nodes_[index].thread;
    return NodeTimes{
        {times->begin_us, times->idle_before_us, index, thread},
        {std::max(times->end_us, times->begin_us), times->idle_after_us, after, thread}};
  }

  double NodesBetween(const Moment& from, const Moment& to) const {
    return std::max(recorded_before_[to.node] - recorded_before_[from.node], 0);
  }

  // Returns how much of a gap the host spent waiting for the GPU, or for other ranks until the last
  // collective that ended in the gap. The caller subtracts it, because a replay has its own waits.
  double WaitingUs(const Moment& from, const Moment& to) const {
    // A collective's end may be recorded this late, as the backend's thread has to get a core.
    const bool is_busy = plan_.program->times.core_wait_share > kBusyShare;
    const double noted_late_us = std::max(is_busy ? 20'000.0 : 1000.0, (to.us - from.us) / 20);
    if (SynchronizesBetween(from, to)) return DeviceWaitUs(from.us, to.us);
    const auto ending_after = [&](double us) {
      return std::ranges::upper_bound(calls_, us, {}, &HostTimes::end_us);
    };
    const auto after_gap = ending_after(to.us);
    double waiting_us = after_gap != calls_.begin() ? after_gap[-1].end_us - from.us : 0;
    if (waiting_us <= 0 &&
        std::any_of(after_gap, ending_after(to.us + noted_late_us),
                    [&](const HostTimes& call) { return call.begin_us < to.us; })) {
      waiting_us = to.us - from.us;
    }
    if (from.idle_us && to.idle_us && from.thread == to.thread) {
      waiting_us = std::min(waiting_us, *to.idle_us - *from.idle_us);
    }
    return std::max(waiting_us, 0.0);
  }

  double DeviceWaitUs(double from_us, double to_us) const {
    const std::vector<HostTimes>& waits = plan_.program->times.device_waits;
    if (waits.empty()) return to_us - from_us;
    double us = 0;
    for (auto wait = std::ranges::upper_bound(waits, from_us, {}, &HostTimes::end_us);
         wait != waits.end() && wait->begin_us < to_us; ++wait) {
      us += std::max(std::min(wait->end_us, to_us) - std::max(wait->begin_us, from_us), 0.0);
    }
    return std::min(us, to_us - from_us);
  }

  // Whether the job waited for the GPU in this gap. That wait spins, so it isn't seen as idle time.
  bool SynchronizesBetween(const Moment& from, const Moment& to) const {
    const JobTimes& times = plan_.program->times;
    if (times.host_source != TimeSource::kNotes || from.node == 0 || to.node < from.node) {
      return false;
    }
    const auto sync = std::ranges::lower_bound(times.device_syncs, nodes_[from.node - 1].record_id);
    return sync != times.device_syncs.end() && *sync <= nodes_[to.node - 1].record_id;
  }

  const Plan& plan_;
  NodeSpan nodes_;
  std::vector<HostTimes> calls_;      // The collectives' times on their backend, sorted by end.
  std::vector<int> recorded_before_;  // Prefix sums: the recorded nodes before each index.
  std::vector<std::optional<NodeTimes>> steps_;  // Empty for a wait, or a step with no times.
};

// The recorder subtracts its own time, but cannot measure PyTorch's time to reach its callbacks or
// the cache misses that it causes. Estimate those from how much longer a recorded training step
// took than an unrecorded one.
Pace PaceByNotes(const Plan& plan, const HostTimeline& timeline) {
  constexpr double kMinOverheadUs = 0.1;
  constexpr double kUsualOverheadUs = 2;
  constexpr double kMaxOverheadUs = 10;
  const JobTimes& times = plan.program->times;
  std::optional<NodeTimes> whole;
  double overhead_us = kUsualOverheadUs;
  if (times.edges_us) {
    const auto [begin_us, end_us] = *times.edges_us;
    whole = {{.us = begin_us}, {.us = end_us, .node = static_cast<NodeIndex>(plan.nodes().size())}};
    if (times.unrecorded_step_ms && times.core_wait_share <= kBusyShare) {
      const std::size_t steps = std::max<std::size_t>(plan.program->profiler_steps.size(), 1);
      const double excess_us =
          end_us - begin_us - (1000 * static_cast<double>(steps) * *times.unrecorded_step_ms);
      overhead_us =
          std::clamp(excess_us / timeline.recorded_nodes(), kMinOverheadUs, kMaxOverheadUs);
    }
  }
  Pace pace = timeline.MakePace(timeline.Bounds(whole), overhead_us);
  if (!times.is_on_gpu && RunsAllCompute(plan.options)) {
    pace.page_faults = static_cast<double>(times.unrecorded_page_faults) * plan.StepCount();
  }
  return pace;
}

std::string WhyNoTimes(const Program& program) {
  const JobTimes& times = program.times;
  if (!times.kineto_fault.empty()) {
    return fmt::format("cannot use {}: {}", times.kineto_file, times.kineto_fault);
  }
  if (program.is_dry_run) return "needs the job's times, and a dry run has none";
  if (times.work_source == TimeSource::kNotes && times.host_source == TimeSource::kNone) {
    return "needs the job's times, and the notes are cut off";
  }
  return "needs the job's times: record it with et_record, or name its Kineto trace with --kineto";
}

}  // namespace

Result<Pace> FindPace(const Plan& plan) {
  constexpr double kMaxKinetoOverheadUs = 40;
  const TimeSource source = plan.program->times.host_source;
  if (plan.steps.empty()) return Pace{.beats = {{}}};
  const HostTimeline timeline(plan);
  if (source == TimeSource::kNone || timeline.empty()) {
    return UsageError("--pace recorded " + WhyNoTimes(*plan.program));
  }
  if (source == TimeSource::kNotes) return PaceByNotes(plan, timeline);
  return timeline.MakePace(timeline.Bounds({}),
                           std::min(timeline.EstimateOverheadUs(), kMaxKinetoOverheadUs));
}

}  // namespace et
