#include "et/program/streams.h"

#include <algorithm>
#include <map>
#include <ranges>
#include <utility>

namespace et {
namespace {

using Clock = std::vector<std::int64_t>;  // A vector clock, like StreamUse::after.

// Renumbers the streams from 0 and returns their count. Drops each wait whose event or stream is
// unknown.
int NumberStreams(DeviceActivity& activity) {
  std::map<std::int64_t, double> busy_us;
  for (const DeviceWork& work : activity.work) {
    busy_us[work.stream] += work.is_nccl ? 0 : work.end_us - work.begin_us;
  }
  const std::int64_t busiest =
      std::ranges::max_element(busy_us, {}, [](const auto& entry) { return entry.second; })->first;
  std::map<std::int64_t, std::int64_t> numbers = {{busiest, 0}};
  const auto renumber = [&](std::int64_t& stream) {
    stream = numbers.try_emplace(stream, numbers.size()).first->second % Streams::kMost;
  };
  for (DeviceWork& work : activity.work) renumber(work.stream);
  const auto is_known = [&](std::int64_t stream) {
    return stream == StreamWait::kAll || busy_us.contains(stream);
  };
  // If a CUDA event is reused, Kineto may link a wait to a later record of it. Drop that wait too.
  std::erase_if(activity.waits, [&](const StreamWait& wait) {
    return wait.record < 0 || wait.record >= wait.id || !is_known(wait.stream) ||
           !is_known(wait.awaited_stream);
  });
  for (StreamWait& wait : activity.waits) {
    if (wait.stream != StreamWait::kAll) renumber(wait.stream);
    if (wait.awaited_stream != StreamWait::kAll) renumber(wait.awaited_stream);
  }
  return std::min(static_cast<int>(numbers.size()), Streams::kMost);
}

// For each kernel or copy, finds the launches that it had to wait for, going by CUDA events.
std::vector<Clock> FollowEvents(const DeviceActivity& activity, int count) {
  // Each stream's clock after each of its launches and waits.
  std::vector<std::map<std::int64_t, Clock>> history(count, {{-1, Clock(count, -1)}});
  std::vector<Clock> clocks;
  const auto streams_of = [&](std::int64_t stream) {
    const auto one = static_cast<int>(stream);
    return stream == StreamWait::kAll ? std::views::iota(0, count) : std::views::iota(one, one + 1);
  };
  auto wait = activity.waits.begin();
  for (const DeviceWork& work : activity.work) {
    for (; wait != activity.waits.end() && wait->id < work.launch; ++wait) {
      Clock awaited(count, -1);
      for (const int stream : streams_of(wait->awaited_stream)) {
        const Clock& theirs = std::prev(history[stream].upper_bound(wait->record))->second;
        std::ranges::transform(awaited, theirs, awaited.begin(), std::ranges::max);
      }
      for (const int stream : streams_of(wait->stream)) {
        Clock clock = history[stream].rbegin()->second;
        std::ranges::transform(clock, awaited, clock.begin(), std::ranges::max);
        history[stream][wait->id] = std::move(clock);
      }
    }
    Clock clock = clocks.emplace_back(history[work.stream].rbegin()->second);
    clock[work.stream] = work.launch;
    history[work.stream][work.launch] = std::move(clock);
  }
  return clocks;
}

// Like FollowEvents, for a trace with no events. Assumes that work on a side stream waits for the
// last work on stream 0 that was launched before it and had ended when it began. Otherwise a replay
// could start all of its prefetches at once.
std::vector<Clock> FollowTimes(const DeviceActivity& activity, int count) {
  std::vector<const DeviceWork*> computed;
  std::vector<Clock> clocks;
  for (const DeviceWork& work : activity.work) {
    Clock& clock = clocks.emplace_back(count, -1);
    if (work.stream == 0) {
      computed.push_back(&work);
      continue;
    }
    const auto running = std::ranges::upper_bound(computed, work.begin_us, {}, &DeviceWork::end_us);
    if (running != computed.begin()) clock[0] = (*std::prev(running))->launch;
  }
  return clocks;
}

}  // namespace

Streams FindStreams(DeviceActivity activity) {
  if (activity.launches.empty()) return {};
  std::ranges::stable_sort(activity.work, {}, &DeviceWork::launch);
  std::ranges::stable_sort(activity.waits, {}, &StreamWait::id);
  Streams streams{.count = NumberStreams(activity)};
  const bool has_events = activity.has_all_waits || !activity.waits.empty();
  streams.source = has_events ? Source::kRecorded : Source::kInferred;
  const std::vector<Clock> clocks =
      (has_events ? FollowEvents : FollowTimes)(activity, streams.count);
  for (const auto& [node, launches] : activity.launches) {
    // Prefer a node's NCCL kernel: a collective may first copy its tensors on the caller's stream.
    const DeviceWork* chosen = nullptr;
    double end_us = 0;
    for (const std::int64_t launch : launches) {
      const DeviceWork& work =
          *std::ranges::lower_bound(activity.work, launch, {}, &DeviceWork::launch);
      if (chosen == nullptr || (work.is_nccl && !chosen->is_nccl)) chosen = &work;
      end_us = std::max(end_us, work.end_us);
    }
    streams.uses[node] = {static_cast<int>(chosen->stream), chosen->launch, chosen->begin_us,
                          end_us, clocks[chosen - activity.work.data()]};
  }
  return streams;
}

}  // namespace et
