#include "et/driver/pace.h"

#include <algorithm>
#include <cstdint>
#include <functional>
#include <utility>

namespace et {
namespace {

// Below this, an operator's time is mostly that of calling it, and recording blurs where it begins.
constexpr double kMostDispatchUs = 100;

struct Moment {
  double us = 0;
  std::optional<double> idle_us;  // So far, on its thread.
  NodeIndex node = 0;             // The first that has not begun.
  std::int32_t thread = 0;
};

struct NodeTimes {
  Moment begin;
  Moment end;
};

using HostClock = std::function<std::optional<HostTimes>(const Node&)>;

// A plan's steps on the job's clock.
class HostTimeline {
 public:
  HostTimeline(const Plan& plan, HostClock clock, std::vector<HostTimes> calls)
      : plan_(plan),
        nodes_(plan.trace().nodes),
        clock_(std::move(clock)),
        calls_(std::move(calls)),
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

  // For each node, from the start of a step to that of the next, where that is shortest but for a
  // tenth. Those steps do next to nothing, unless they are recorded.
  double ShortUsPerNode() const {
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

  // The selected profiler steps, or else `whole`, which may be unknown.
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

  // `cost_us` is what recording each node still adds to the clock.
  Pace MakePace(const std::optional<NodeTimes>& bounds, double cost_us) const {
    Pace pace;
    std::optional<Moment> reached = bounds ? std::optional(bounds->begin) : std::nullopt;
    double dispatch_us = 0;  // Of the step before.
    Shares shares;
    const auto advance = [&](const Moment& to) {
      if (!reached || to.us < reached->us) return std::exchange(dispatch_us, 0);
      const double gap_us = to.us - reached->us - WaitingUs(*reached, to);
      shares.gaps_us += gap_us;
      return std::exchange(dispatch_us, 0) + gap_us - (cost_us * NodesBetween(*reached, to));
    };
    for (std::size_t index = 0; index < steps_.size(); ++index) {
      Pace::Beat& beat = pace.beats.emplace_back(0, true);
      if (plan_.steps[index].kind == Step::Kind::kWait) {
        beat.host_us = std::exchange(dispatch_us, 0);
        continue;
      }
      const std::optional<NodeTimes>& step = steps_[index];
      beat.host_us = step ? advance(step->begin) : std::exchange(dispatch_us, 0);
      if (!step) {
        reached.reset();  // Its time cannot be told from the gaps around it.
      } else if (!reached || step->end.us > reached->us) {
        const double took_us = step->end.us - step->begin.us;
        const double own_us = took_us - (cost_us * NodesBetween(step->begin, step->end));
        beat.sets_own_time = own_us >= kMostDispatchUs;
        if (!beat.sets_own_time) {
          dispatch_us = own_us;
          shares.dispatch_us += took_us;
        }
        reached = step->end;
      }
    }
    pace.beats.push_back({bounds ? advance(bounds->end) : dispatch_us});
    double host_us = 0;
    for (const Pace::Beat& beat : pace.beats) host_us += beat.host_us;
    if (host_us > 0 && shares.gaps_us > 0) {
      pace.gaps_ms = host_us * shares.gaps_us / (shares.gaps_us + shares.dispatch_us) / 1000;
    }
    return pace;
  }

 private:
  struct Shares {  // With the cost of recording.
    double gaps_us = 0;
    double dispatch_us = 0;
  };

  // An added node does the work of the label that it was put in.
  std::optional<NodeTimes> TimesOf(NodeIndex index) const {
    const CallTree& tree = plan_.program->tree;
    while (index != kNoNode && nodes_[index].is_added()) index = tree.parent(index);
    const std::optional<HostTimes> times = index != kNoNode ? clock_(nodes_[index]) : std::nullopt;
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

  // The part of a gap that other ranks or the device set, and that a replay has its own waits for:
  // until the last call that ended in it.
  double WaitingUs(const Moment& from, const Moment& to) const {
    constexpr double kNotedLateUs = 1000;  // The waiter may wake before the end is noted.
    if (SynchronizesBetween(from, to)) return to.us - from.us;
    const auto ending_after = [&](double us) {
      return std::ranges::upper_bound(calls_, us, {}, &HostTimes::end_us);
    };
    const auto after_gap = ending_after(to.us);
    double waiting_us = after_gap != calls_.begin() ? after_gap[-1].end_us - from.us : 0;
    if (waiting_us <= 0 &&
        std::any_of(after_gap, ending_after(to.us + kNotedLateUs),
                    [&](const HostTimes& call) { return call.begin_us < to.us; })) {
      waiting_us = to.us - from.us;
    }
    if (from.idle_us && to.idle_us && from.thread == to.thread) {
      waiting_us = std::min(waiting_us, *to.idle_us - *from.idle_us);
    }
    return std::max(waiting_us, 0.0);
  }

  // A host spins while it waits for a GPU.
  bool SynchronizesBetween(const Moment& from, const Moment& to) const {
    const Notes* const notes = plan_.program->notes.get();
    if (notes == nullptr || !notes->is_on_gpu || from.node == 0 || to.node < from.node) {
      return false;
    }
    const auto sync = std::ranges::lower_bound(notes->syncs, nodes_[from.node - 1].record_id);
    return sync != notes->syncs.end() && *sync <= nodes_[to.node - 1].record_id;
  }

  const Plan& plan_;
  const std::vector<Node>& nodes_;
  HostClock clock_;
  std::vector<HostTimes> calls_;      // On their backend, by their ends.
  std::vector<int> recorded_before_;  // For each node, and the end.
  std::vector<std::optional<NodeTimes>> steps_;
};

}  // namespace

// The recorder cannot time PyTorch's way to and from its callbacks, nor the caches that it spoils.
// What the recorded step is longer by than an unrecorded one shows that cost, within reason.
std::optional<Pace> PaceByNotes(const Plan& plan) {
  constexpr double kLeastCostUs = 0.1;
  constexpr double kUsualCostUs = 2;
  constexpr double kMostCostUs = 10;
  const RankProgram& program = *plan.program;
  const Notes* const notes = program.notes.get();
  if (notes == nullptr || notes->is_dry_run || !notes->is_closed) return std::nullopt;
  const HostTimeline timeline(
      plan,
      [&](const Node& node) {
        const OperatorNote* const note = program.notes.About(node);
        return note != nullptr ? note->host : std::nullopt;
      },
      notes->backend_times);
  if (timeline.empty()) return std::nullopt;
  std::optional<NodeTimes> whole;
  double cost_us = kUsualCostUs;
  const auto steps = static_cast<double>(std::max<std::size_t>(program.profiler_steps.size(), 1));
  if (notes->has_whole_step && notes->edges_us.size() == 2) {
    const auto end = static_cast<NodeIndex>(plan.trace().nodes.size());
    whole = {{.us = notes->edges_us.front()}, {.us = notes->edges_us.back(), .node = end}};
    if (notes->unrecorded_step_ms) {
      const double excess_us =
          whole->end.us - whole->begin.us - (1000 * steps * *notes->unrecorded_step_ms);
      cost_us = std::clamp(excess_us / timeline.recorded_nodes(), kLeastCostUs, kMostCostUs);
    }
  }
  Pace pace = timeline.MakePace(timeline.Bounds(whole), cost_us);
  if (!notes->is_on_gpu && RunsAllCompute(plan.options)) {
    pace.page_faults =
        static_cast<double>(notes->unrecorded_page_faults) * (plan.profiler_step ? 1 : steps);
  }
  return pace;
}

std::optional<Pace> PaceByKineto(const Plan& plan, const KinetoTimes& times) {
  constexpr double kMostCostUs = 40;
  const HostTimeline timeline(
      plan,
      [&](const Node& node) {
        const auto range = times.host.find(node.id);
        return range != times.host.end() ? std::optional(range->second) : std::nullopt;
      },
      times.backend_times);
  if (timeline.empty()) return std::nullopt;
  return timeline.MakePace(timeline.Bounds({}), std::min(timeline.ShortUsPerNode(), kMostCostUs));
}

}  // namespace et
