#include "et/report/overview_tables.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "et/base/text.h"
#include "et/gate/baseline.h"

namespace et {
namespace {

constexpr std::size_t kMostTableRows = 12;

Grid Shortened(Grid table) {
  table.left_out = table.rows.size() - std::min(table.rows.size(), kMostTableRows);
  table.rows.resize(table.rows.size() - table.left_out);
  return table;
}

std::string MillisecondsCell(double us) { return fmt::format("{:.3f}", std::max(us, 0.0) / 1e3); }

std::string ShortRanks(std::span<const int> ranks) {
  constexpr std::size_t kLongest = 24;
  const std::string text = RanksText(ranks);
  return text.size() <= kLongest ? text : text.substr(0, text.rfind(',', kLongest)) + ",...";
}

}  // namespace

Grid RankTimesTable(const Overview& overview) {
  Grid table{{"ranks", "compute ms", "launches ms", "exposed ms", "bubbles ms", "waiting ms",
              "hidden ms"}};
  for (const LikeRanks& ranks : overview.ranks) {
    const RankEstimate& own = ranks.estimate;
    std::vector<std::string>& row = table.rows.emplace_back(1, ShortRanks(ranks.ranks));
    for (const double us : {own.compute_us, own.launch_us, own.exposed_us, own.bubble_us,
                            own.late_us, own.hidden_us}) {
      row.push_back(MillisecondsCell(us));
    }
  }
  return Shortened(std::move(table));
}

Grid GroupsTable(const Overview& overview) {
  Grid table{{"group", "use", "bytes", "exposed ms", "hidden ms", "calls of a member"}};
  for (const LikeGroups& groups : overview.groups) {
    std::vector<std::string> calls;
    for (const auto& [kind, count] : groups.calls) {
      calls.push_back(fmt::format("{} {}", count, kind));
    }
    table.rows.push_back(
        {fmt::format("[{}]{}", ShortRanks(groups.members),
                     groups.count > 1 ? fmt::format(" and {} alike", groups.count - 1) : ""),
         groups.purpose.empty() ? "other" : groups.purpose, FormatBytes(groups.bytes),
         MillisecondsCell(groups.estimate.exposed_us), MillisecondsCell(groups.estimate.hidden_us),
         fmt::to_string(fmt::join(calls, ", "))});
  }
  return Shortened(std::move(table));
}

std::string EstimateSentence(const Overview& overview) {
  return fmt::format(
      "Estimated for {}: {} ms{}.", overview.machine, MillisecondsCell(overview.step_us),
      overview.limit.empty()
          ? ""
          : fmt::format(", limited by {} ({:.0f}%)", overview.limit, 100 * overview.limit_share));
}

std::string RecordedSentence(const RecordedStep& recorded) {
  std::string text =
      fmt::format("The job took {} ms by {}", MillisecondsCell(recorded.step_us),
                  recorded.source == TimeSource::kNotes ? "its notes" : "its Kineto trace");
  if (const double us = recorded.communication_us.value_or(0); us > 0) {
    text += fmt::format(", with {} ms of communication, {:.0f}% of it beside compute",
                        MillisecondsCell(us), 100 * recorded.hidden_us / us);
  }
  return text + ".";
}

std::string StoodInSentence(const Counts& stood_in) {
  constexpr std::size_t kShown = 3;
  std::vector<std::pair<std::string, std::int64_t>> names(stood_in.begin(), stood_in.end());
  std::ranges::stable_sort(names, std::greater(), [](const auto& name) { return name.second; });
  std::vector<std::string> parts;
  for (const auto& [name, calls] : std::span(names).first(std::min(names.size(), kShown))) {
    parts.push_back(fmt::format("{} ({})", name, Counted(calls, "call")));
  }
  if (names.size() > kShown) parts.push_back(fmt::format("and {} more", names.size() - kShown));
  return fmt::format("Stood in, and priced by their tensors alone: {}", fmt::join(parts, ", "));
}

std::string SharesSentence(std::span<const CostShare> shares, double total_us, std::size_t most) {
  std::vector<std::string> parts;
  for (const CostShare& share : shares.first(std::min(shares.size(), most))) {
    parts.push_back(
        fmt::format("{} {:.0f}%", share.name, total_us > 0 ? 100 * share.us / total_us : 0));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string JobPeakSentence(const LikeRanks& ranks) {
  if (ranks.job_peak_bytes) return FormatBytes(*ranks.job_peak_bytes) + ", by its notes";
  return fmt::format("about {}; a recording with et_record makes it exact",
                     FormatBytes(ranks.memory.total()));
}

std::string HoldersSentence(const MemoryHolders& memory) {
  std::string text = fmt::format("{} of weights, state and inputs", FormatBytes(memory.older));
  if (memory.forward > 0) text += fmt::format(", {} of activations", FormatBytes(memory.forward));
  if (memory.backward > 0) {
    text += fmt::format(", {} of gradients and updates", FormatBytes(memory.backward));
  }
  return memory.largest_maker.empty() ? text : text + "; most from " + memory.largest_maker;
}

std::string ReplayPeakSentence(const Cost& cost) {
  return fmt::format("{}, or {} with --recycle-storages", FormatBytes(cost.peak_bytes),
                     FormatBytes(cost.recycled_peak_bytes));
}

}  // namespace et
