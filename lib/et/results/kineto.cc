#include "et/results/kineto.h"

#include <fmt/format.h>
#include <zlib.h>

#include <algorithm>
#include <istream>
#include <map>
#include <nlohmann/json.hpp>
#include <regex>
#include <set>
#include <stdexcept>
#include <unordered_map>

#include "et/base/files.h"
#include "et/base/json.h"
#include "et/base/text.h"
#include "et/paths/content.h"
#include "et/paths/job_paths.h"

namespace et {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;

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
  void Add(const Json& event) {
    if (event.value("ph", "") != "X") return;
    const std::string category = Lowercase(event.value("cat", ""));
    const Json arguments = event.value("args", Json::object());
    Range range{event.value("name", ""), event.value("tid", Json()).dump(), event.value("ts", 0.0),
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

  std::optional<double> StepsMs(const Plan& plan) const {
    std::set<std::string> wanted;
    for (const ProfilerStep& step : plan.program->profiler_steps) {
      if (plan.profiler_step.value_or(step.number) == step.number) {
        wanted.insert(fmt::format("ProfilerStep#{}", step.number));
      }
    }
    std::optional<double> total;
    for (const Range& range : ranges_) {
      if (wanted.erase(range.name) > 0) total = total.value_or(0) + (range.duration_us / 1000);
    }
    return wanted.empty() ? total : std::nullopt;
  }

 private:
  std::vector<Range> ranges_;
  std::map<std::string, std::multimap<double, std::int64_t>> launches_;  // By thread and time.
  std::unordered_map<std::int64_t, double> kernel_us_;                   // By launch.
};

// The file may be large, so only the fields that are used are kept, of one event at a time.
Status ReadEvents(ByteSource& source, const Limits& limits, Profile& profile) {
  using enum Json::parse_event_t;
  constexpr int kEventDepth = 2;
  const auto keeps = [&](int depth, Json::parse_event_t event, const Json& value) {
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
    const bool has_events = Json::parse(in, keeps).contains("traceEvents");
    return has_events ? Ok() : UsageError("it is not a Kineto trace");
  } catch (const Json::exception& error) {
    return UsageError(buffer.fault().value_or(JsonFault(error)));
  } catch (const std::length_error& error) {
    return UsageError(error.what());
  }
}

std::optional<int> RankOfKinetoTrace(const fs::path& file) {
  static const std::regex kRank(R"("distributedInfo"\s*:\s*\{[^{}]{0,200}?"rank"\s*:\s*(\d{1,7}))");
  const Result<std::string> start = ReadStart(file, std::size_t{16} << 10U);
  std::smatch found;
  if (start.ok() && std::regex_search(*start, found, kRank)) {
    return ParseInteger<int>(found.str(1));
  }
  return RankInFileName(file.filename().string());
}

}  // namespace

std::optional<fs::path> FindKinetoTrace(const fs::path& path, int rank) {
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return path;
  std::set<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, ignored)) {
    if (entry.is_regular_file(ignored) && IdentifyFile(entry.path()) == Content::kKineto) {
      files.insert(entry.path());
    }
  }
  const auto found = std::ranges::find_if(
      files, [&](const fs::path& file) { return RankOfKinetoTrace(file).value_or(0) == rank; });
  return found == files.end() ? std::nullopt : std::optional(*found);
}

Result<std::optional<double>> AddOriginalTimes(ByteSource& kineto, const Plan& plan,
                                               Timeline& timeline, const Limits& limits) {
  Profile profile;
  if (const Status read = ReadEvents(kineto, limits, profile); !read.ok()) return read.error();
  const std::unordered_map<NodeId, const Range*> matched = profile.Match(plan.trace());
  for (Span& span : timeline) {
    const auto range = matched.find(span.node);
    if (span.kind == Span::Kind::kOperator && range != matched.end()) {
      span.original_us = profile.WorkUs(*range->second);
    }
  }
  const bool is_whole_step = plan.options.mode == Mode::kFull || plan.comms.collectives.empty();
  return is_whole_step && plan.options.subgraph.empty() ? profile.StepsMs(plan) : std::nullopt;
}

Status GzipFile(const fs::path& file) {
  const Result<std::string> text = ReadFile(file);
  if (!text.ok()) return text.error();
  const std::string name = file.string() + ".gz";
  gzFile out = gzopen(name.c_str(), "wbe");
  const bool is_written =
      out != nullptr && gzfwrite(text->data(), 1, text->size(), out) == text->size();
  if (gzclose(out) != Z_OK || !is_written) {
    return MachineError(fmt::format("cannot write {}: {}", name, SystemReason()));
  }
  fs::remove(file);
  return Ok();
}

}  // namespace et
