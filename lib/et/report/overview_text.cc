#include "et/report/overview_text.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "et/base/text.h"
#include "et/gate/baseline.h"
#include "et/report/certificate_text.h"
#include "et/report/text_report.h"

namespace et {
namespace {

constexpr std::size_t kMostTableRows = 12;

Grid Shortened(Grid table) {
  table.left_out = table.rows.size() - std::min(table.rows.size(), kMostTableRows);
  table.rows.resize(table.rows.size() - table.left_out);
  return table;
}

std::string MillisecondsCell(double us) { return fmt::format("{:.3f}", std::max(us, 0.0) / 1e3); }

// An estimate has two digits, as its error is several percent.
std::string RoughText(double number) {
  if (!(number > 0)) return "0";
  const int decimals = std::min(1 - static_cast<int>(std::floor(std::log10(number))), 3);
  const double unit = std::pow(10.0, -decimals);
  return fmt::format("{:.{}f}", std::round(number / unit) * unit, std::max(decimals, 0));
}

std::string EstimatedCell(double us) { return RoughText(us / 1e3); }

std::string RangeText(const Interval& us) {
  return fmt::format("{} to {}", EstimatedCell(us.first), EstimatedCell(us.second));
}

std::string WarningLines(const Overview& overview) {
  std::string text;
  for (const std::string& warning : overview.warnings) text += Printable(warning) + "\n";
  return text;
}

std::string ShortRanks(std::span<const int> ranks) {
  constexpr std::size_t kLongest = 24;
  const std::string text = RanksText(ranks);
  return text.size() <= kLongest ? text : text.substr(0, text.rfind(',', kLongest)) + ",...";
}

std::string StepsText(const RankDigest& rank) {
  std::string text;
  for (const ProfilerStep& step : rank.profiler_steps) {
    text += fmt::format("{}{} ({})", text.empty() ? "" : ", ", step.number,
                        Counted(step.end - step.begin, "node"));
  }
  return text;
}

std::string TableText(Grid table) {
  if (table.rows.empty()) return "";
  table.rows.insert(table.rows.begin(), table.heads);
  std::vector<std::size_t> widths(table.heads.size());
  for (const auto& row : table.rows) {
    for (std::size_t column = 0; column < row.size(); ++column) {
      widths[column] = std::max(widths[column], row[column].size());
    }
  }
  std::string text = "\n";
  for (const auto& row : table.rows) {
    std::string line;
    for (std::size_t column = 0; column < row.size(); ++column) {
      line += fmt::format("{:<{}}  ", row[column], widths[column]);
    }
    text += Printable(Trim(line)) + "\n";
  }
  return table.left_out > 0
             ? text + fmt::format("and {} more; --json lists them all\n", table.left_out)
             : text;
}

Grid RankTimesTable(const Overview& overview) {
  Grid table{{"ranks", "compute ms", "launches ms", "exposed ms", "bubbles ms", "waiting ms",
              "hidden ms"}};
  for (const LikeRanks& ranks : overview.ranks) {
    const RankEstimate& own = ranks.estimate;
    std::vector<std::string>& row = table.rows.emplace_back(1, ShortRanks(ranks.ranks));
    for (const double us : {own.compute_us, own.launch_us, own.exposed_us, own.bubble_us,
                            own.late_us, own.hidden_us}) {
      row.push_back(EstimatedCell(us));
    }
  }
  return Shortened(std::move(table));
}

std::string RecordedSentence(const RecordedStep& recorded) {
  if (recorded.source == TimeSource::kChakra) {
    return fmt::format(
        "By the durations in the files, compute takes {} ms. The estimate does not use them.",
        MillisecondsCell(recorded.step_us));
  }
  std::string text =
      fmt::format("Measured in the job by {}: {} ms a step, averaged over its ranks",
                  recorded.source == TimeSource::kNotes ? "et_record" : "PyTorch's profiler",
                  MillisecondsCell(recorded.step_us));
  if (const double us = recorded.communication_us.value_or(0); us > 0) {
    text += fmt::format(", with {} ms of communication, {:.0f}% of it beside compute",
                        MillisecondsCell(us), 100 * recorded.hidden_us / us);
  }
  return text + ". The estimate does not use these times.";
}

std::string HoldersSentence(const JobMemory& memory) {
  std::vector<std::string> parts;
  const auto bytes = memory.BytesByKind();
  for (std::size_t kind = 0; kind < bytes.size(); ++kind) {
    const bool is_unknown =
        static_cast<MemoryKind>(kind) == MemoryKind::kOther && !memory.knows_owners;
    if (bytes.at(kind) == 0) continue;
    parts.push_back(
        fmt::format("{} of {}", FormatBytes(bytes.at(kind)),
                    is_unknown ? "weights, state and inputs" : kMemoryKindNames.at(kind)));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string InfoLine(std::string_view name, const std::string& text) {
  return text.empty() ? "" : fmt::format("  {:<14}{}\n", name, Printable(text));
}

std::string CostliestLines(const OperatorCosts& costs) {
  constexpr std::size_t kShown = 4;
  return InfoLine("by operator", SharesSentence(costs.operators, costs.total_us, kShown)) +
         InfoLine("by module", SharesSentence(costs.modules, costs.total_us, kShown));
}

// The largest holders that have a line or a module.
std::string HolderLines(std::string_view name, std::span<const MemoryHolder> holders, int most) {
  std::string text;
  for (const MemoryHolder& holder : LargestHolders(holders)) {
    const bool has_place = !holder.source.file.empty() || !holder.source.class_name.empty();
    if (!has_place || most-- <= 0) continue;
    text += InfoLine(text.empty() ? name : "",
                     fmt::format("{} of {}: {}", FormatBytes(holder.bytes()), ToString(holder.kind),
                                 ToText(holder.source)));
  }
  return text;
}

// `like.estimate.costs` is null if the job has no overview.
std::string RanksInfo(const RankDigest& rank, const LikeRanks& like) {
  std::string text =
      fmt::format("\n{}: {}{}, schema {}{}\n", NamedRanks(like.ranks),
                  like.ranks.size() > 1 ? "the first is " : "", Printable(rank.file),
                  Printable(rank.schema), rank.is_whole ? "" : " (only its whole nodes)") +
      (rank.profiler_steps.empty() ? "" : InfoLine("steps", StepsText(rank))) +
      InfoLine("work",
               fmt::format("{}, {}; {}, {}", Counted(rank.account.operators.total(), "operator"),
                           FormatFlops(rank.cost.flops),
                           Counted(rank.account.collectives.total(), "collective"),
                           FormatBytes(rank.cost.comm_bytes)));
  if (like.estimate.costs != nullptr) text += CostliestLines(*like.estimate.costs);
  if (rank.is_chakra) return text;  // It has no memory, and cannot be replayed.
  if (like.estimate.costs != nullptr) {
    text += InfoLine("job's peak", JobPeakSentence(like)) +
            InfoLine("held by", HoldersSentence(like.memory)) +
            HolderLines("largest", like.memory.holders, 3) +
            HolderLines("leak per step", like.memory.leaks, 2);
  }
  return text +
         InfoLine("replay's peak", fmt::format("{}, or {} with --recycle-storages",
                                               FormatBytes(like.cost.peak_bytes),
                                               FormatBytes(like.cost.recycled_peak_bytes))) +
         InfoLine("nodes", AccountText(rank.account));
}

std::string TimeLines(const Overview& overview) {
  const std::string place = overview.fit ? ToText(overview.fit->peak.source) : "";
  const std::string fit = overview.fit
                              ? fmt::format("It {}.{}", ToText(*overview.fit),
                                            place.empty() ? "" : " The peak is at " + place + ".")
                              : "";
  return (fit.empty() ? "" : Printable(fit) + "\n") + Printable(EstimateSentence(overview)) + "\n" +
         (overview.recorded ? RecordedSentence(*overview.recorded) + "\n" : "") +
         (overview.straggler ? Printable(ToText(*overview.straggler)) + "\n" : "") +
         WarningLines(overview);
}

std::string CaveatLines(const Overview& overview) {
  constexpr std::size_t kShown = 8;
  constexpr std::size_t kLongest = 200;
  std::string text =
      overview.stood_in.empty() ? "" : Printable(StoodInSentence(overview.stood_in)) + "\n";
  for (const auto& [name, call] : overview.stood_in_tensors | std::views::take(kShown)) {
    text += fmt::format("  {}{}\n", Printable(call.substr(0, kLongest)),
                        call.size() > kLongest ? "..." : "");
  }
  if (!overview.ranks_left_out.empty()) text += "Note: " + overview.ranks_left_out + "\n";
  return text + AssumptionsText(overview.assumptions);
}

}  // namespace

Grid GroupsTable(const Overview& overview, bool has_times) {
  Grid table{{"group", "use", "bytes", "exposed ms", "hidden ms", "calls on each rank"}};
  for (const LikeGroups& groups : overview.groups) {
    std::vector<std::string> calls;
    for (const auto& [kind, count] : groups.calls) {
      calls.push_back(fmt::format("{} {}", count, kind));
    }
    table.rows.push_back(
        {fmt::format("[{}]{}", ShortRanks(groups.members),
                     groups.count > 1 ? fmt::format(" and {} more", groups.count - 1) : ""),
         groups.purpose.empty() ? "other" : groups.purpose, FormatBytes(groups.bytes),
         EstimatedCell(groups.estimate.exposed_us), EstimatedCell(groups.estimate.hidden_us),
         fmt::to_string(fmt::join(calls, ", "))});
  }
  if (has_times) return Shortened(std::move(table));
  const auto drop_times = [](std::vector<std::string>& row) {
    row.erase(row.end() - 3, row.end() - 1);
  };
  drop_times(table.heads);
  std::ranges::for_each(table.rows, drop_times);
  return Shortened(std::move(table));
}

std::string EstimateSentence(const Overview& overview) {
  return fmt::format(
      "Estimated for {}: {} ms{}{}.", overview.machine, EstimatedCell(overview.step_us),
      overview.range_us ? fmt::format(" (expect {})", RangeText(*overview.range_us)) : "",
      overview.limit.empty() ? ""
                             : fmt::format(", limited by {} ({:.0f}% of the step)", overview.limit,
                                           100 * overview.limit_share));
}

std::string StoodInSentence(const Counts& stood_in) {
  constexpr std::size_t kShown = 3;
  std::vector<std::pair<std::string, std::int64_t>> names(stood_in.begin(), stood_in.end());
  std::ranges::stable_sort(names, std::greater(), [](const auto& name) { return name.second; });
  std::vector<std::string> parts;
  for (const auto& [name, calls] : names | std::views::take(kShown)) {
    parts.push_back(fmt::format("{} ({})", name, Counted(calls, "call")));
  }
  if (names.size() > kShown) parts.push_back(fmt::format("and {} more", names.size() - kShown));
  return fmt::format(
      "The work of these kernels is unknown, so they are priced by the size of their tensors: {}",
      fmt::join(parts, ", "));
}

std::string SharesSentence(std::span<const CostShare> shares, double total_us, std::size_t most) {
  std::vector<std::string> parts;
  for (const CostShare& share : shares | std::views::take(most)) {
    const SourceLocation named{share.name, share.class_name};
    parts.push_back(
        fmt::format("{:.0f}% in {}", total_us > 0 ? 100 * share.us / total_us : 0, ToText(named)));
  }
  return fmt::to_string(fmt::join(parts, ", "));
}

std::string JobPeakSentence(const LikeRanks& ranks) {
  std::string peak = FormatBytes(ranks.memory.peak_bytes());
  if (const std::int64_t whole = ranks.gpu_peak.allocated_bytes;
      ranks.gpu_peak.step && ranks.memory.peak_bytes() > whole + (whole / 20)) {
    return fmt::format("{}, counting CPU tensors and unfused kernels ({} on the GPU)", peak,
                       FormatBytes(whole));
  }
  if (ranks.memory.is_noted) return peak;
  return fmt::format("about {} (et_record would make this exact)", peak);
}

std::string JobInfoText(const Job& job, const std::optional<Overview>& overview) {
  constexpr std::size_t kMostKinds = 8;
  std::string text = fmt::format(
      "A job of {}, with {}{}.\n", Counted(job.world_size, "rank"),
      Counted(std::ranges::count(job.ranks, std::optional<int>(), &RankDigest::like), "trace"),
      overview ? ": " + overview->layout : "");
  if (overview) {
    text += TimeLines(*overview) + TableText(GroupsTable(*overview));
    for (const LikeRanks& like : overview->ranks | std::views::take(kMostKinds)) {
      text += RanksInfo(job.ranks[like.index], like);
    }
    if (overview->ranks.size() > kMostKinds) {
      text += fmt::format("\nand {} more kinds of rank; --json has them all\n",
                          overview->ranks.size() - kMostKinds);
    }
  } else {
    for (const RankDigest& rank : job.ranks) {
      text += RanksInfo(rank, {.ranks = {rank.comms.rank}, .cost = rank.cost});
    }
  }
  const std::string caveats = overview ? CaveatLines(*overview) : "";
  return caveats.empty() ? text : text + "\n" + caveats;
}

std::string EstimatesText(std::span<const NamedOverview> jobs) {
  constexpr double kLikeWork = 0.1;
  constexpr auto kAnswers = std::to_array<const char*>({"yes", "maybe", "no"});
  Grid table{
      {"job", "fits", "peak", "step ms", "expect", "tokens/s/GPU", "MFU (bf16)", "limited by"}};
  for (const auto& [name, overview] : jobs) {
    const std::optional<MemoryFit>& fit = overview.fit;
    table.rows.push_back(
        {name, fit ? kAnswers.at(static_cast<std::size_t>(fit->answer)) : "-",
         fit ? FormatBytes(fit->peak.reserved_bytes) : "-", EstimatedCell(overview.step_us),
         overview.range_us ? RangeText(*overview.range_us) : "-",
         overview.tokens_per_s ? RoughText(*overview.tokens_per_s) : "-",
         overview.mfu ? fmt::format("{:.0f}%", 100 * *overview.mfu) : "-", overview.limit});
  }
  const std::string& machine = jobs.front().second.machine;
  const auto is_for_first = [&](const NamedOverview& job) { return job.second.machine == machine; };
  const bool has_one_machine = std::ranges::all_of(jobs, is_for_first);
  if (!has_one_machine) table.heads.emplace_back("machine");
  std::string notes;
  for (std::size_t row = 0; row < jobs.size(); ++row) {
    const auto& [name, overview] = jobs[row];
    if (!has_one_machine) table.rows[row].push_back(overview.machine);
    std::vector<std::string> own = overview.warnings;
    const double work = overview.model_flops / jobs.front().second.model_flops;
    if (overview.tokens_per_s && std::isfinite(work) && std::abs(work - 1) > kLikeWork) {
      own.push_back(
          fmt::format("Its step has {} times the FLOPs of {}. If it has another batch size, "
                      "estimate it alone, with its own --tokens.",
                      RoughText(work), jobs.front().first));
    }
    if (!overview.ranks_left_out.empty()) own.push_back(overview.ranks_left_out);
    if (overview.recorded) own.push_back(RecordedSentence(*overview.recorded));
    if (!overview.stood_in.empty()) own.push_back(StoodInSentence(overview.stood_in));
    for (const std::string& note : own) {
      notes += Printable(fmt::format("{}: {}", name, note)) + "\n";
    }
  }
  return fmt::format("Estimated for {}:\n{}\n{}{}\n",
                     has_one_machine ? Printable(machine) : "each job's own machine",
                     TableText(table), notes, kEstimateCaveat);
}

std::string EstimateText(const Overview& overview) {
  const LikeRanks& busiest = *std::ranges::max_element(
      overview.ranks, {}, [](const LikeRanks& like) { return like.estimate.costs->total_us; });
  return TimeLines(overview) + TableText(RankTimesTable(overview)) +
         TableText(GroupsTable(overview)) + fmt::format("\nOn {}:\n", NamedRanks(busiest.ranks)) +
         CostliestLines(*busiest.estimate.costs) + "\n" + CaveatLines(overview) +
         std::string(kEstimateCaveat) + "\n";
}

}  // namespace et
