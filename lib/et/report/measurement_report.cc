#include "et/report/text_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "et/base/text.h"
#include "et/timing/job_comparison.h"
#include "et/timing/measurements.h"

namespace et {
namespace {

using Ranks = std::span<const RankResult>;

template <typename Row, typename Format>
std::string Table(const std::string& heading, const std::vector<Row>& rows, std::size_t most,
                  const Format& format) {
  if (rows.empty()) return "";
  std::string text = "\n" + heading + "\n";
  for (const Row& row : rows | std::views::take(most)) text += Printable(format(row)) + "\n";
  if (rows.size() > most) {
    text += fmt::format("... and {} more; --json has them all\n", rows.size() - most);
  }
  return text;
}

std::string RanksTable(Ranks ranks) {
  constexpr std::size_t kShown = 16;
  std::vector<std::pair<const RankResult*, Distribution>> rows;
  for (const RankResult& rank : ranks) {
    rows.emplace_back(&rank, Distribute(rank.times.iteration_ms));
  }
  if (rows.size() > kShown) {
    std::ranges::stable_sort(rows, std::greater(), [](const auto& row) { return row.second.p50; });
  }
  return Table(fmt::format("{:<6}{:>12}{:>12}{:>12}{:>12}{:>12}", "Rank", "median ms", "deviation",
                           "compute ms", "comm ms", "exposed ms"),
               rows, kShown,
               [](const auto& row) {
                 const Breakdown parts = BreakDown(row.first->times.timeline);
                 return fmt::format("{:<6}{:>12.3f}{:>12.3f}{:>12.3f}{:>12.3f}{:>12.3f}",
                                    row.first->rank, row.second.p50, row.second.deviation,
                                    parts.compute_ms, parts.communication_ms, parts.exposed_ms);
               }) +
         (rows.empty() ? ""
                       : "The last three columns were timed in a separate pass, so they need not "
                         "add up to the median.\nExposed time is spent waiting for collectives.\n");
}

std::string OperatorsTable(Ranks ranks) {
  const std::vector<OperatorTime> rows = OperatorTimes(ranks);
  double total_ms = 0;
  for (const OperatorTime& row : rows) total_ms += row.total_ms;
  const bool compares = std::ranges::any_of(
      rows, [](const OperatorTime& row) { return row.original_ms.has_value(); });
  const auto beside = [&](const std::string& text) {
    return compares ? fmt::format("{:>14}", text) : "";
  };
  return Table(fmt::format("{:<48}{:>8}{:>12}{:>8}{}", "Operator", "calls", "ms", "share",
                           beside("original ms")),
               rows, 10, [&](const OperatorTime& row) {
                 return fmt::format(
                     "{:<48}{:>8.6g}{:>12.3f}{:>7.1f}%{}", row.name, row.calls, row.total_ms,
                     total_ms > 0 ? 100 * row.total_ms / total_ms : 0,
                     beside(row.original_ms ? fmt::format("{:.3f}", *row.original_ms) : "-"));
               });
}

std::string CollectivesTable(Ranks ranks) {
  return Table(fmt::format("{:<24}{:>10}{:>10}{:>10}{:>10}{:>12}{:>12}  {}", "Collective", "size",
                           "p50 us", "p90 us", "p99 us", "algbw GB/s", "busbw GB/s", "group"),
               CollectiveTimes(ranks), 12, [](const CollectiveTime& row) {
                 return fmt::format("{:<24}{:>10}{:>10.1f}{:>10.1f}{:>10.1f}{:>12.3f}{:>12.3f}  {}",
                                    ToString(row.kind), FormatBytes(row.bytes), row.latency_us.p50,
                                    row.latency_us.p90, row.latency_us.p99, row.algorithm_gb_per_s,
                                    row.bus_gb_per_s.p50, FormatList(row.group));
               });
}

std::optional<double> HostGapsMs(const RankResult& rank) {
  return rank.times.original ? rank.times.original->host_gaps_ms : std::nullopt;
}

std::string HostText(Ranks ranks) {
  const auto most = std::ranges::max_element(ranks, {}, HostGapsMs);
  const std::optional<double> gaps_ms = most != ranks.end() ? HostGapsMs(*most) : std::nullopt;
  if (!gaps_ms) return "";
  const double step_ms = most->times.original->step_ms.value_or(0);
  return fmt::format(
      "In the job, rank {} spent {:.3f} ms between operators{}; {}\n", most->rank, *gaps_ms,
      step_ms > 0 ? fmt::format(", {:.0f}% of its step", 100 * std::min(*gaps_ms / step_ms, 1.0))
                  : "",
      most->times.is_paced ? "the replay kept that pace" : "--pace recorded keeps those gaps");
}

std::string OriginalText(Ranks ranks) {
  std::optional<double> slowest_ms;
  std::string text;
  bool is_compared = false;
  for (const RankResult& rank : ranks) {
    if (!rank.times.original) continue;
    const OriginalTime& original = *rank.times.original;
    slowest_ms = std::max(slowest_ms, original.step_ms);
    if (!original.fault.empty()) {
      text += Printable(fmt::format("rank {}: {} was not used: {}", rank.rank, original.file,
                                    original.fault)) +
              "\n";
    } else if (std::ranges::any_of(rank.times.timeline,
                                   [](const Span& span) { return span.original_us.has_value(); })) {
      is_compared = true;
    } else if (rank.account.operators.replayed() > 0 && !original.threads) {
      text += Printable(fmt::format("rank {}: no operator of {} matches the trace", rank.rank,
                                    original.file)) +
              "\n";
    }
  }
  if (slowest_ms > 0) {
    const double replayed_ms = IterationTimes(ranks).p50;
    text += fmt::format(
        "Original step: {:.3f} ms{}; the replay's median is {:.3f} ms, or {:.0f}% of that\n",
        *slowest_ms, ranks.size() > 1 ? " on the slowest rank" : "", replayed_ms,
        100 * replayed_ms / *slowest_ms);
  }
  text += HostText(ranks);
  for (const SkewedOperator& op : FindSkewedOperators(ranks)) {
    text += Printable(fmt::format("{} takes {:.3f} ms in the replay, but took {:.3f} ms in the job",
                                  op.name, op.ms, op.original_ms)) +
            "\n";
  }
  const bool is_from_notes = std::ranges::any_of(ranks, [](const RankResult& rank) {
    return rank.times.original && rank.times.original->threads;
  });
  if ((slowest_ms || is_compared) && !is_from_notes) {
    text += "The original times include the cost of recording the job.\n";
  }
  text += BusyMachineNotice(ranks);
  return text.empty() ? "" : "\n" + text;
}

}  // namespace

std::string MeasurementsText(Ranks ranks) {
  return RanksTable(ranks) + OperatorsTable(ranks) + CollectivesTable(ranks) + OriginalText(ranks);
}

std::string DebugText(const RankResult& rank) {
  std::vector<double> times;
  for (const Span& span : rank.times.timeline) {
    if (span.kind == Span::Kind::kOperator) times.push_back(span.duration_us);
  }
  const Distribution spread = Distribute(std::move(times));
  return fmt::format(
      "\nRank {} set-up: {:.3f} ms to read and plan, {:.3f} ms to generate inputs\n"
      "Time of one operator in us: p50 {:.2f}, p90 {:.2f}, p99 {:.2f}, most {:.2f}\n",
      rank.rank, rank.times.planning_ms, rank.times.allocation_ms, spread.p50, spread.p90,
      spread.p99, spread.max);
}

std::string MemoryGrowthText(const RankResult& rank) {
  Timeline rows = rank.times.timeline;
  std::erase_if(rows, [](const Span& span) { return span.allocated_bytes <= 0; });
  std::ranges::stable_sort(rows, std::greater(), &Span::allocated_bytes);
  constexpr std::size_t kShown = 100;
  rows.resize(std::min(rows.size(), kShown));
  return Table(fmt::format("Largest growth of allocated memory on rank {}", rank.rank), rows,
               kShown, [](const Span& span) {
                 return fmt::format("{:>12}  node {} ({})", FormatBytes(span.allocated_bytes),
                                    span.node, span.name);
               });
}

}  // namespace et
