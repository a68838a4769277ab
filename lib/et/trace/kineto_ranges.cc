#include "et/trace/kineto_ranges.h"

#include <algorithm>
#include <limits>
#include <string_view>

#include "et/base/text.h"

namespace et {
namespace {

SourceLocation EnterFrame(SourceLocation location, std::string_view name) {
  constexpr std::string_view kModule = "nn.Module: ";
  if (name.starts_with(kModule)) {
    location.module = name.substr(kModule.size());
    return location;
  }
  const std::size_t close = name.rfind("): ");
  const std::size_t open = name.rfind('(', close);
  if (close == std::string_view::npos || open == std::string_view::npos || name.starts_with('<') ||
      name.starts_with("torch/") || Contains(name, "-packages/torch/") ||
      name.starts_with("contextlib.py")) {
    return location;
  }
  location.file = name.substr(0, open);
  location.line = ParseInteger<int>(name.substr(open + 1, close - open - 1)).value_or(0);
  return location;
}

}  // namespace

double CoveredTime(std::vector<Interval> intervals) {
  std::ranges::sort(intervals);
  double covered = 0;
  double reached = std::numeric_limits<double>::lowest();
  for (const auto& [start, end] : intervals) {
    covered += std::max(end - std::max(start, reached), 0.0);
    reached = std::max(reached, end);
  }
  return covered;
}

std::vector<SourceLocation> LocateInFrames(std::vector<PythonFrame> frames,
                                           std::span<const double> times) {
  std::ranges::stable_sort(frames, {}, [](const PythonFrame& frame) {
    return std::pair(frame.start_us, -frame.end_us);
  });
  std::vector<SourceLocation> locations;
  // The call stack, with each frame's end time.
  std::vector<std::pair<double, SourceLocation>> open;
  const auto innermost_at = [&](double time) {
    while (!open.empty() && open.back().first <= time) open.pop_back();
    return open.empty() ? SourceLocation() : open.back().second;
  };
  auto next = frames.begin();
  for (const double time : times) {
    for (; next != frames.end() && next->start_us <= time; ++next) {
      SourceLocation inner = EnterFrame(innermost_at(next->start_us), next->name);
      open.emplace_back(next->end_us, std::move(inner));
    }
    locations.push_back(innermost_at(time));
  }
  return locations;
}

}  // namespace et
