#include "et/report/overview_text.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "et/base/text.h"
#include "et/gate/baseline.h"
#include "et/report/certificate_text.h"
#include "et/report/overview_tables.h"
#include "et/report/text_report.h"

namespace et {
namespace {

std::string StepsText(const RankDigest& rank) {
  std::string text;
  for (const ProfilerStep& step : rank.profiler_steps) {
    text += fmt::format("{}{} ({})", text.empty() ? "" : ", ", step.number,
                        Counted(step.end - step.begin, "node"));
  }
  return text.empty() ? "none marked" : text;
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

std::string InfoLine(std::string_view name, const std::string& text) {
  return text.empty() ? "" : fmt::format("  {:<14}{}\n", name, Printable(text));
}

std::string CostliestLines(const OperatorCosts& costs) {
  constexpr std::size_t kShown = 4;
  return InfoLine("costliest", SharesSentence(costs.operators, costs.total_us, kShown)) +
         InfoLine("by module", SharesSentence(costs.modules, costs.total_us, kShown));
}

// `like` has no costs if the job has no overview.
std::string RanksInfo(const RankDigest& rank, const LikeRanks& like) {
  std::string text =
      fmt::format("\n{}: {}{}, schema {}{}\n", NamedRanks(like.ranks),
                  like.ranks.size() > 1 ? "like " : "", Printable(rank.file),
                  Printable(rank.schema), rank.is_whole ? "" : " (only its whole nodes)") +
      InfoLine("steps", StepsText(rank)) +
      InfoLine("work",
               fmt::format("{}, {}; {}, {}", Counted(rank.account.operators.total(), "operator"),
                           FormatFlops(rank.cost.flops),
                           Counted(rank.account.collectives.total(), "collective"),
                           FormatBytes(rank.cost.comm_bytes)));
  if (like.estimate.costs != nullptr) {
    text += CostliestLines(*like.estimate.costs) + InfoLine("job's peak", JobPeakSentence(like)) +
            InfoLine("held by", HoldersSentence(like.memory));
  }
  return text + InfoLine("replay's peak", ReplayPeakSentence(like.cost)) +
         InfoLine("account", AccountText(rank.account));
}

std::string TimeLines(const Overview& overview) {
  return Printable(EstimateSentence(overview)) + "\n" +
         (overview.recorded ? RecordedSentence(*overview.recorded) + "\n" : "");
}

std::string CaveatLines(const Overview& overview) {
  return (overview.stood_in.empty() ? "" : Printable(StoodInSentence(overview.stood_in)) + "\n") +
         AssumptionsText(overview.assumptions);
}

}  // namespace

std::string JobInfoText(const Job& job, const std::optional<Overview>& overview) {
  constexpr std::size_t kMostKinds = 8;
  std::string text = fmt::format(
      "A job of {}, with {}{}.\n", Counted(job.world_size, "rank"),
      Counted(std::ranges::count(job.ranks, std::optional<int>(), &RankDigest::like), "trace"),
      overview ? ": " + overview->layout : "");
  if (overview) {
    text += TimeLines(*overview) + TableText(GroupsTable(*overview));
    for (const LikeRanks& like :
         std::span(overview->ranks).first(std::min(overview->ranks.size(), kMostKinds))) {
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
  return text + "\n" + (overview ? CaveatLines(*overview) : "") +
         "The account assumes that PyTorch's own operators run here, and that no custom library is "
         "loaded.\n";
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
