#include "et/report/html_charts.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>

#include "et/base/text.h"
#include "et/report/escape.h"

namespace et {
namespace {

std::string Svg(std::string_view label, double width, double height, const std::string& body) {
  return fmt::format(R"(<svg role="img" aria-label="{}" viewBox="0 0 {} {}">{}</svg>)", label,
                     width, height, body);
}

std::string Text(double x, double y, std::string_view anchor, std::string_view text) {
  return fmt::format(R"(<text x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", x, y, anchor,
                     ForXml(text));
}

std::string GridLine(double x1, double y1, double x2, double y2) {
  return fmt::format(R"(<path class="grid" d="M{:.1f} {:.1f}L{:.1f} {:.1f}"/>)", x1, y1, x2, y2);
}

// Returns a round distance between axis ticks that cuts `length` into at most ten parts.
double TickStep(double length) {
  const double power = std::pow(10, std::floor(std::log10(length)));
  if (length / power < 2) return power / 5;
  return length / power < 5 ? power / 2 : power;
}

std::string SpanBar(const Span& span, double left, double scale, double top) {
  const bool is_collective = span.kind == Span::Kind::kCollective;
  const bool is_exposed = span.kind == Span::Kind::kExposed;
  const std::string_view others = is_exposed ? "exposed" : "compute";
  return fmt::format(R"(<rect class="{}" x="{:.2f}" y="{}" width="{:.2f}" height="{}">)"
                     "<title>{}{}{}: {}</title></rect>",
                     is_collective ? "comm" : others, left + (span.start_us * scale),
                     top + (is_collective ? 14 : 0),
                     std::max((span.duration_us * scale) - 0.4, 0.6), is_collective ? 7 : 13,
                     is_exposed ? "waiting for " : "", ForXml(span.name),
                     span.node > 0 ? fmt::format(" (node {})", span.node) : "",
                     FormatMicroseconds(span.duration_us));
}

}  // namespace

std::string TimelineChart(std::span<const RankGroup> groups) {
  constexpr double kLeft = 130;
  constexpr double kWidth = 940;
  constexpr double kRow = 29;
  double length = 1;
  for (const RankGroup& group : groups) {
    for (const Span& span : group.ranks.front()->timeline) {
      length = std::max(length, span.start_us + span.duration_us);
    }
  }
  const double bottom = kRow * static_cast<double>(groups.size());
  const double step = TickStep(length);
  std::string body;
  for (int tick = 0; tick <= 10 && tick * step <= length; ++tick) {
    const double x = kLeft + (kWidth * tick * step / length);
    body +=
        GridLine(x, 0, x, bottom) + Text(x, bottom + 13, "middle", FormatMicroseconds(tick * step));
  }
  double top = 3;
  for (const RankGroup& group : groups) {
    const RankCertificate& rank = *group.ranks.front();
    const std::size_t others = group.ranks.size() - 1;
    body += Text(
        kLeft - 8, top + 14, "end",
        fmt::format("rank {}{}", rank.rank, others > 0 ? fmt::format(" (+{} alike)", others) : ""));
    for (const Span& span : rank.timeline) body += SpanBar(span, kLeft, kWidth / length, top);
    top += kRow;
  }
  return Svg("Compute and communication of each rank", kLeft + kWidth + 30, bottom + 18, body);
}

std::string MemoryChart(std::span<const RankGroup> groups) {
  constexpr double kLeft = 70;
  constexpr double kWidth = 600;
  constexpr double kTop = 10;
  constexpr double kHeight = 170;
  constexpr int kColours = 6;
  // Identical curves would hide each other, so draw each once and label it with all its ranks.
  std::vector<const std::vector<std::int64_t>*> curves;
  std::map<std::vector<std::int64_t>, std::vector<int>> owners;
  std::int64_t peak = 1;
  for (const RankGroup& group : groups) {
    const RankCertificate& rank = *group.ranks.front();
    if (rank.live_bytes.empty()) continue;
    if (!owners.contains(rank.live_bytes)) curves.push_back(&rank.live_bytes);
    owners[rank.live_bytes].push_back(rank.rank);
    peak = std::max(peak, std::ranges::max(rank.live_bytes));
  }
  std::string body;
  for (const int halves : {0, 1, 2}) {
    const double y = kTop + (kHeight * halves / 2);
    body += GridLine(kLeft, y, kLeft + kWidth, y) +
            Text(kLeft - 6, y + 4, "end", FormatBytes(halves == 2 ? 0 : peak / (halves + 1)));
  }
  body += Text(kLeft, kTop + kHeight + 15, "start", "first operator") +
          Text(kLeft + kWidth, kTop + kHeight + 15, "end", "last operator");
  std::string legend;
  int colour = 0;
  for (const std::vector<std::int64_t>* curve : curves) {
    std::string path;
    for (const std::int64_t bytes : *curve) {
      const double y =
          kTop + (kHeight * (1 - (static_cast<double>(bytes) / static_cast<double>(peak))));
      path += path.empty() ? fmt::format("M{} {:.1f}", kLeft, y) : fmt::format("V{:.1f}", y);
      path += fmt::format("h{:.3f}", kWidth / static_cast<double>(curve->size()));
    }
    const std::string name = fmt::format("{}: peak {}", NamedRanks(owners.at(*curve)),
                                         FormatBytes(std::ranges::max(*curve)));
    body += fmt::format(R"(<path class="curve c{}" d="{}"><title>{}</title></path>)", colour, path,
                        name);
    legend += fmt::format(R"(<span><i class="c{}"></i>{}</span> )", colour, name);
    colour = (colour + 1) % kColours;
  }
  return Svg("Memory over the step", kLeft + kWidth + 10, kTop + kHeight + 20, body) +
         R"(<p class="legend">)" + legend + "</p>";
}

std::string TrafficChart(const Traffic& traffic, int world_size) {
  constexpr double kLeft = 84;
  constexpr double kTop = 32;
  constexpr double kSide = 176;
  const auto count = static_cast<int>(traffic.cells.size());
  const double side = kSide / count;
  std::int64_t most = 0;
  for (const auto& row : traffic.cells) most = std::max(most, std::ranges::max(row));
  if (most == 0) return "<p>No rank sends anything to another.</p>";
  const auto name = [&](int cell) {
    const int first = cell * traffic.ranks_per_cell;
    const int last = std::min(first + traffic.ranks_per_cell, world_size) - 1;
    return first == last ? fmt::format("rank {}", first) : fmt::format("ranks {}-{}", first, last);
  };
  std::string body =
      fmt::format(R"(<rect class="blank" x="{0}" y="{1}" width="{2}" height="{2}"/>)", kLeft, kTop,
                  kSide) +
      Text(kLeft + (kSide / 2), 11, "middle", "to rank") +
      Text(kLeft - 34, kTop + (kSide / 2) + 4, "end", "from");
  for (int from = 0; from < count; ++from) {
    const double middle = side * (from + 0.5);
    if (from % (count <= 8 ? 1 : (count + 3) / 4) == 0) {
      const std::string label = std::to_string(from * traffic.ranks_per_cell);
      body += Text(kLeft + middle, kTop - 5, "middle", label) +
              Text(kLeft - 5, kTop + middle + 4, "end", label);
    }
    for (int to = 0; to < count; ++to) {
      const std::int64_t bytes = traffic.cells[from][to];
      if (bytes <= 0) continue;
      body += fmt::format(
          R"(<rect class="sent" x="{0:.2f}" y="{1:.2f}" width="{2:.2f}" height="{2:.2f}" )"
          R"(opacity="{3:.2f}"><title>{4} to {5}: {6}</title></rect>)",
          kLeft + (side * to), kTop + (side * from), side * 0.95,
          0.15 + (0.85 * static_cast<double>(bytes) / static_cast<double>(most)), name(from),
          name(to), FormatBytes(bytes));
    }
  }
  return Svg("Bytes sent from rank to rank", kLeft + kSide + 50, kTop + kSide + 2, body) +
         fmt::format(R"(<p class="legend"><span><i class="sent"></i>{}{}</span></p>)",
                     FormatBytes(most),
                     traffic.ranks_per_cell > 1
                         ? fmt::format("; a cell adds up {0} by {0} ranks", traffic.ranks_per_cell)
                         : "");
}

}  // namespace et
