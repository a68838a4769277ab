#include "et/trace/kineto.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <algorithm>
#include <istream>
#include <limits>
#include <map>
#include <stdexcept>
#include <unordered_map>
#include <utility>

#include "et/base/json.h"
#include "et/base/text.h"
#include "et/trace/kineto_ranges.h"

namespace et {
namespace {

using Event = nlohmann::json;  // Or a part of one.

// A fault ends the data, and is kept so that it is not taken for one of the JSON.
class SourceBuffer : public std::streambuf {
 public:
  SourceBuffer(ByteSource& source, const Limits& limits) : source_(source), limits_(limits) {}

  const std::optional<std::string>& fault() const { return fault_; }

 private:
  int_type underflow() override {
    const Result<std::size_t> count = source_.Read(bytes_);
    if (count.ok()) unzipped_ += static_cast<std::int64_t>(*count);
    fault_ = count.ok() ? FindExcess(source_, unzipped_, limits_) : count.error().message;
    if (fault_ || *count == 0) return traits_type::eof();
    setg(bytes_.data(), bytes_.data(), bytes_.data() + *count);
    return traits_type::to_int_type(bytes_.front());
  }

  ByteSource& source_;
  const Limits& limits_;
  std::vector<char> bytes_ = std::vector<char>(64U << 10U);
  std::int64_t unzipped_ = 0;
  std::optional<std::string> fault_;
};

struct Range {
  std::string name;
  std::string thread;
  double start_us = 0;
  double duration_us = 0;
  std::optional<std::int64_t> record_id;
  std::int64_t pid = 0;
};

// Walks one thread's ranges, the outer first. `on_gap` gets each stretch that lies in no operator,
// with the innermost range around it, and returns its length. `on_end` gets each range's longest.
template <typename OnGap, typename OnEnd>
void ForEachGap(const std::vector<const Range*>& ranges, const IsOperator& is_operator,
                const OnGap& on_gap, const OnEnd& on_end) {
  constexpr double kForever = std::numeric_limits<double>::max();
  const Range outside{.duration_us = kForever};
  std::vector<std::pair<const Range*, double>> open = {{&outside, 0}};
  double now_us = 0;
  const auto advance = [&](double to_us) {
    while (!open.empty()) {
      auto& [range, longest_us] = open.back();
      const double end_us = range->start_us + range->duration_us;
      longest_us = std::max(longest_us, on_gap(*range, now_us, std::min(to_us, end_us)));
      now_us = std::max(now_us, std::min(to_us, end_us));
      if (end_us > to_us) return;
      on_end(*range, longest_us);
      open.pop_back();
    }
  };
  for (const Range* range : ranges) {
    advance(range->start_us);
    if (is_operator(range->name)) {
      now_us = std::max(now_us, range->start_us + range->duration_us);
    } else {
      open.emplace_back(range, 0);
    }
  }
  advance(kForever);
}

class Profile {
 public:
  void Add(const Event& event) {
    if (event.value("ph", "") != "X") return;
    const std::string category = Lowercase(event.value("cat", ""));
    const Event arguments = event.value("args", Event::object());
    Range range{event.value("name", ""), event.value("tid", Event()).dump(), event.value("ts", 0.0),
                event.value("dur", 0.0)};
    const auto correlation =
        std::max(arguments.value<std::int64_t>("correlation", 0), std::int64_t{0});
    if (IsOneOf(category, {"kernel", "gpu_memcpy", "gpu_memset"})) {
      kernel_us_[correlation] += range.duration_us;
      activity_.work.push_back({correlation, arguments.value<std::int64_t>("stream", 0),
                                range.start_us, range.start_us + range.duration_us,
                                range.name.starts_with("nccl")});
      if (category == "kernel") kernel_names_.emplace(correlation, std::move(range.name));
    } else if (category == "cuda_sync" && range.name == "Stream Wait Event") {
      activity_.waits.push_back(
          {correlation, arguments.value<std::int64_t>("stream", 0),
           arguments.value<std::int64_t>("wait_on_cuda_event_record_corr_id", -1),
           arguments.value<std::int64_t>("wait_on_stream", -1)});
    } else if (category == "cuda_sync" && range.name == "Event Sync") {
      activity_.waits.push_back(
          {correlation, StreamWait::kAll,
           arguments.value<std::int64_t>("wait_on_cuda_event_record_corr_id", -1),
           arguments.value<std::int64_t>("wait_on_stream", -1)});
    } else if (category == "cuda_sync" && IsOneOf(range.name, {"Stream Sync", "Context Sync"})) {
      activity_.waits.push_back(
          {correlation, StreamWait::kAll, std::max<std::int64_t>(correlation, 0) - 1,
           range.name == "Stream Sync" ? arguments.value<std::int64_t>("stream", -1)
                                       : StreamWait::kAll});
    } else if (IsOneOf(category, {"cuda_runtime", "cuda_driver", "runtime"})) {
      launches_[range.thread].emplace(range.start_us, correlation);
    } else if (category == "python_function" && keeps_frames) {
      frames_[range.thread].push_back(
          {std::move(range.name), range.start_us, range.start_us + range.duration_us});
    } else if (IsOneOf(category, {"cpu_op", "user_annotation", "operator"})) {
      if (const auto id = arguments.find("Record function id"); id != arguments.end()) {
        range.record_id = id->get<std::int64_t>();
      }
      if (const Event pid = event.value("pid", Event()); pid.is_number_integer()) range.pid = pid;
      ranges_.push_back(std::move(range));
    }
  }

  // Old profilers wrote no ids. There, calls of one name pair up in order if they are as many.
  std::unordered_map<NodeId, const Range*> Match(const Trace& trace) {
    std::ranges::stable_sort(ranges_, {}, &Range::start_us);
    std::unordered_map<std::int64_t, const Range*> by_id;
    std::map<std::string_view, std::pair<std::vector<const Range*>, std::vector<NodeId>>> by_name;
    for (const Range& range : ranges_) {
      if (range.record_id) {
        by_id[*range.record_id] = &range;
      } else {
        by_name[range.name].first.push_back(&range);
      }
    }
    std::unordered_map<NodeId, const Range*> matched;
    for (const Node& node : trace.nodes) {
      const auto found = by_id.find(node.record_id);
      if (found != by_id.end() && found->second->name == node.name) {
        matched[node.id] = found->second;
      }
      if (by_id.empty()) by_name[node.name].second.push_back(node.id);
    }
    for (const auto& [name, sides] : by_name) {
      const auto& [ranges, nodes] = sides;
      for (std::size_t i = 0; ranges.size() == nodes.size() && i < nodes.size(); ++i) {
        matched[nodes[i]] = ranges[i];
      }
    }
    return matched;
  }

  double WorkUs(const Range& range) {
    if (kernel_us_.empty()) return range.duration_us;
    double total = 0;
    for (const std::int64_t launch : LaunchesIn(range)) total += kernel_us_[launch];
    return total;
  }

  std::vector<std::int64_t> LaunchesIn(const Range& range) {
    const std::multimap<double, std::int64_t>& calls = launches_[range.thread];
    const auto end = calls.upper_bound(range.start_us + std::max(range.duration_us, 0.0));
    std::vector<std::int64_t> launches;
    for (auto call = calls.lower_bound(range.start_us); call != end; ++call) {
      if (kernel_us_.contains(call->second)) launches.push_back(call->second);
    }
    return launches;
  }

  // The ranges must have been sorted, by Match.
  std::map<std::string, OwnWork> FindOwnWork(double begin_us, double end_us,
                                             const IsOperator& is_operator) {
    std::map<std::string, std::vector<const Range*>> threads;
    for (const Range& range : ranges_) threads[range.thread].push_back(&range);
    std::map<std::string, OwnWork> work;
    for (auto& [thread, ranges] : threads) {
      std::ranges::stable_sort(ranges, {}, [](const Range* range) {
        return std::pair(range->start_us, -range->duration_us);
      });
      const std::multimap<double, std::int64_t>& launches = launches_[thread];
      ForEachGap(
          ranges, is_operator,
          [&](const Range& around, double from_us, double to_us) {
            from_us = std::max(from_us, begin_us);
            to_us = std::min(to_us, end_us);
            if (from_us >= to_us) return 0.0;
            for (auto launch = launches.upper_bound(from_us);
                 launch != launches.end() && launch->first < to_us; ++launch) {
              AddKernel(launch->second, work[around.name]);
            }
            return to_us - from_us;
          },
          [&](const Range& range, double longest_gap_us) {
            if (longest_gap_us == 0) return;
            work[range.name].longest_gaps_us.push_back(longest_gap_us);
            work[range.name].total_us += range.duration_us;
          });
    }
    return work;
  }

  void FindOverlap(KinetoTimes& times) const {
    std::vector<Interval> calls;
    std::vector<Interval> compute;
    for (const DeviceWork& work : activity_.work) {
      (work.is_nccl ? calls : compute).emplace_back(work.begin_us, work.end_us);
    }
    for (const Range& range : has_kernels() ? std::span<const Range>() : ranges_) {
      const Interval interval = {range.start_us, range.start_us + range.duration_us};
      if (range.name.starts_with("gloo:")) calls.push_back(interval);
      if (range.name.starts_with("aten::")) compute.push_back(interval);
    }
    times.communication_us = CoveredTime(calls);
    calls.insert(calls.end(), compute.begin(), compute.end());
    times.hidden_communication_us =
        times.communication_us + CoveredTime(compute) - CoveredTime(calls);
  }

  void FindSources(const std::unordered_map<NodeId, const Range*>& matched, KinetoTimes& times) {
    std::map<std::string, std::multimap<double, NodeId>> threads;
    for (const auto& [node, range] : matched) {
      if (frames_.contains(range->thread)) threads[range->thread].emplace(range->start_us, node);
    }
    for (const auto& [thread, nodes] : threads) {
      std::vector<double> starts;
      for (const auto& [start, node] : nodes) starts.push_back(start);
      auto node = nodes.begin();
      for (SourceLocation& location : LocateInFrames(std::move(frames_[thread]), starts)) {
        if (location != SourceLocation()) times.sources[node->second] = std::move(location);
        ++node;
      }
    }
  }

  bool keeps_frames = false;

  const std::vector<Range>& ranges() const { return ranges_; }
  DeviceActivity& activity() { return activity_; }
  bool has_kernels() const { return !kernel_us_.empty(); }

 private:
  // NCCL launches a batch of collectives outside the ranges of its calls.
  void AddKernel(std::int64_t launch, OwnWork& work) {
    const auto name = kernel_names_.find(launch);
    if (name == kernel_names_.end() || name->second.starts_with("nccl")) return;
    if (work.kernels++ == 0) work.first_kernel = name->second;
    work.kernels_us += kernel_us_[launch];
  }

  std::vector<Range> ranges_;
  std::map<std::string, std::vector<PythonFrame>> frames_;  // By thread.
  DeviceActivity activity_;
  std::unordered_map<std::int64_t, std::string> kernel_names_;           // By launch.
  std::map<std::string, std::multimap<double, std::int64_t>> launches_;  // By thread and time.
  std::unordered_map<std::int64_t, double> kernel_us_;                   // By launch.
};

// The file may be large, so only the fields that are used are kept, of one event at a time.
Status ReadEvents(ByteSource& source, const Limits& limits, Profile& profile) {
  using enum Event::parse_event_t;
  constexpr int kEventDepth = 2;
  const auto keeps = [&](int depth, Event::parse_event_t event, const Event& value) {
    if (depth >= limits.nesting && (event == array_start || event == object_start)) {
      throw std::length_error(
          LimitText("brackets nest deeper", std::to_string(limits.nesting), "nesting"));
    }
    if (event == key) {
      return IsOneOf(
          value.get_ref<const std::string&>(),
          {"traceEvents", "ph", "cat", "name", "pid", "tid", "ts", "dur", "args", "correlation",
           "Record function id", "stream", "wait_on_stream", "wait_on_cuda_event_record_corr_id"});
    }
    if (event == array_start) return depth == kEventDepth - 1;
    if (event == object_start) return depth <= kEventDepth + 1;
    if (depth == kEventDepth && event == object_end) profile.Add(value);
    return depth != kEventDepth;
  };
  SourceBuffer buffer(source, limits);
  std::istream in(&buffer);
  try {
    const bool has_events = Event::parse(in, keeps).contains("traceEvents");
    return has_events ? Ok() : UsageError("it is not a Kineto trace");
  } catch (const Event::exception& error) {
    return UsageError(buffer.fault().value_or(JsonFault(error)));
  } catch (const std::length_error& error) {
    return UsageError(error.what());
  }
}

}  // namespace

Result<DeviceActivity> ReadDeviceActivity(ByteSource& kineto, const Trace& trace,
                                          const Limits& limits) {
  Profile profile;
  if (const Status read = ReadEvents(kineto, limits, profile); !read.ok()) return read.error();
  DeviceActivity& activity = profile.activity();
  for (const auto& [node, range] : profile.Match(trace)) {
    std::vector<std::int64_t> launches = profile.LaunchesIn(*range);
    if (!launches.empty()) activity.launches[node] = std::move(launches);
  }
  return std::move(activity);
}

Result<KinetoTimes> ReadKinetoTimes(ByteSource& kineto, const Trace& trace, const Limits& limits,
                                    const IsOperator& is_operator) {
  Profile profile;
  profile.keeps_frames = !is_operator;
  if (const Status read = ReadEvents(kineto, limits, profile); !read.ok()) return read.error();
  KinetoTimes times{.has_kernels = profile.has_kernels()};
  double begin_us = std::numeric_limits<double>::max();
  double end_us = 0;
  const auto matched = profile.Match(trace);
  profile.FindSources(matched, times);
  profile.FindOverlap(times);
  for (const auto& [node, range] : matched) {
    times.work_us[node] = profile.WorkUs(*range);
    times.host[node] = {range->start_us, range->start_us + range->duration_us};
    times.pid = range->pid;
    begin_us = std::min(begin_us, range->start_us);
    end_us = std::max(end_us, range->start_us + range->duration_us);
  }
  times.recorded_us = std::max(end_us - begin_us, 0.0);
  if (is_operator) times.own_work = profile.FindOwnWork(begin_us, end_us, is_operator);
  for (const Range& range : profile.ranges()) {
    times.first_range_us.emplace(range.name, range.duration_us);
    if (range.name.starts_with("gloo:")) {
      times.backend_times.push_back({range.start_us, range.start_us + range.duration_us});
    }
  }
  return times;
}

}  // namespace et
