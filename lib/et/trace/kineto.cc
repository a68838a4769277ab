#include "et/trace/kineto.h"

#include <fmt/format.h>

#include <algorithm>
#include <istream>
#include <map>
#include <nlohmann/json.hpp>
#include <stdexcept>
#include <unordered_map>

#include "et/base/json.h"
#include "et/base/text.h"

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
};

class Profile {
 public:
  void Add(const Event& event) {
    if (event.value("ph", "") != "X") return;
    const std::string category = Lowercase(event.value("cat", ""));
    const Event arguments = event.value("args", Event::object());
    Range range{event.value("name", ""), event.value("tid", Event()).dump(), event.value("ts", 0.0),
                event.value("dur", 0.0)};
    const auto correlation = arguments.value<std::int64_t>("correlation", 0);
    if (IsOneOf(category, {"kernel", "gpu_memcpy", "gpu_memset"})) {
      kernel_us_[correlation] += range.duration_us;
    } else if (IsOneOf(category, {"cuda_runtime", "cuda_driver", "runtime"})) {
      launches_[range.thread].emplace(range.start_us, correlation);
    } else if (IsOneOf(category, {"cpu_op", "user_annotation", "operator"})) {
      if (const auto id = arguments.find("Record function id"); id != arguments.end()) {
        range.record_id = id->get<std::int64_t>();
      }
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
    const std::multimap<double, std::int64_t>& launches = launches_[range.thread];
    const auto end = launches.upper_bound(range.start_us + range.duration_us);
    double total = 0;
    for (auto launch = launches.lower_bound(range.start_us); launch != end; ++launch) {
      total += kernel_us_[launch->second];
    }
    return total;
  }

  const std::vector<Range>& ranges() const { return ranges_; }

 private:
  std::vector<Range> ranges_;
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
      return IsOneOf(value.get_ref<const std::string&>(),
                     {"traceEvents", "ph", "cat", "name", "tid", "ts", "dur", "args", "correlation",
                      "Record function id"});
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

Result<KinetoTimes> ReadKinetoTimes(ByteSource& kineto, const Trace& trace, const Limits& limits) {
  Profile profile;
  if (const Status read = ReadEvents(kineto, limits, profile); !read.ok()) return read.error();
  KinetoTimes times;
  for (const auto& [node, range] : profile.Match(trace))
    times.work_us[node] = profile.WorkUs(*range);
  for (const Range& range : profile.ranges())
    times.first_range_us.emplace(range.name, range.duration_us);
  return times;
}

}  // namespace et
