#include <fmt/format.h>

#include <algorithm>

#include "et/base/files.h"
#include "et/base/parallel.h"
#include "et/base/text.h"
#include "et/builder/build_program.h"
#include "et/job/load.h"

namespace et {
namespace {

struct Clues {
  std::optional<int> rank;
  int least_world_size = 1;
};

using RankChoice = std::vector<std::optional<int>>;  // For each trace.

// Reads each trace's rank and least world size. The process group table comes first in a trace, so
// the start of the file is usually enough.
std::vector<Clues> ReadClues(const JobPaths& job, const JobOptions& options, bool reads_whole) {
  constexpr std::size_t kStartBytes = 256U << 10U;
  std::vector<Clues> clues(job.ranks.size());
  ParallelFor(clues.size(), [&](std::size_t index) {
    const RankPaths& paths = job.ranks[index];
    if (paths.is_rank_spelled_out) return;
    const Result<std::string> start = ReadStart(paths.trace, kStartBytes);
    const auto program = BuildProgram(
        {reads_whole || !start.ok() ? ReadTrace(paths.trace, {}, options.limits, options.salvages)
                                    : ParseTrace(*start)});
    UnpackedLog own{.groups = program->comms.groups};
    for (const RecordedCall& call : program->comms.calls) {
      own.collectives.push_back(call.collective);
    }
    const CallLog comms = own.Pack();
    clues[index] = {RecordedRank(comms), LeastWorldSize(comms)};
  });
  return clues;
}

bool AreDistinct(const RankChoice& ranks) {
  const std::set<std::optional<int>> distinct(ranks.begin(), ranks.end());
  return distinct.size() == ranks.size() && !distinct.contains(std::nullopt);
}

// Gives each trace a rank: the one in its nodes, or else the `field`-th number in its file name.
RankChoice Choose(const JobPaths& job, const std::vector<Clues>& clues, std::size_t field,
                  bool trusts_records) {
  const int world_size =
      std::max(static_cast<int>(clues.size()),
               std::ranges::max(clues, {}, &Clues::least_world_size).least_world_size);
  RankChoice ranks;
  for (std::size_t i = 0; i < clues.size(); ++i) {
    std::optional<int>& rank = ranks.emplace_back(trusts_records ? clues[i].rank : std::nullopt);
    const std::vector<std::int64_t> numbers = NumbersInName(job.ranks[i].name);
    if (job.ranks[i].is_rank_spelled_out) {
      rank = job.ranks[i].rank;
    } else if (!rank && field < numbers.size() && numbers[field] < world_size) {
      rank = static_cast<int>(numbers[field]);
    }
  }
  return ranks;
}

std::optional<RankChoice> ChooseDistinct(const JobPaths& job, const std::vector<Clues>& clues) {
  constexpr std::size_t kMostFields = 8;
  // Old traces record a group-local rank without its group, so also try the file names alone.
  for (const bool trusts_records : {true, false}) {
    for (std::size_t field = 0; field < kMostFields; ++field) {
      if (RankChoice ranks = Choose(job, clues, field, trusts_records); AreDistinct(ranks)) {
        return ranks;
      }
    }
  }
  return std::nullopt;
}

// Finds the rank of each trace that is not named rank-N: from its nodes, or else from a number in
// its file name. Fails with a usage error if neither shows the rank.
Status SettleRanks(JobPaths& job, const JobOptions& options) {
  if (job.ranks.size() < 2 || std::ranges::all_of(job.ranks, &RankPaths::is_rank_spelled_out)) {
    return Ok();
  }
  std::vector<Clues> clues = ReadClues(job, options, /*reads_whole=*/false);
  std::optional<RankChoice> ranks = ChooseDistinct(job, clues);
  if (!ranks) {
    clues = ReadClues(job, options, /*reads_whole=*/true);
    ranks = ChooseDistinct(job, clues);
  }
  // Numbered subfolders may hold separate single-process jobs, and not the ranks of one job.
  const bool are_nested =
      job.ranks.front().trace.parent_path() != job.ranks.back().trace.parent_path();
  if (are_nested && std::ranges::max(clues, {}, &Clues::least_world_size).least_world_size == 1) {
    return UsageError(
        "the subfolders hold separate jobs: name one, or use et_conformance --recursive");
  }
  if (!ranks) ranks = Choose(job, clues, 0, /*trusts_records=*/true);  // Some rank has two traces.
  for (std::size_t i = 0; i < ranks->size(); ++i) {
    job.ranks[i].rank = (*ranks)[i];
    if (job.ranks[i].rank) continue;
    return UsageError(fmt::format(
        "neither the name of {} nor its records tell its rank. Name each trace after its rank, as "
        "in rank-0.json, and give each job a folder{}",
        job.ranks[i].name, are_nested ? " (et_conformance --recursive takes many)" : ""));
  }
  ArrangeRanks(job);
  return Ok();
}

}  // namespace

Result<JobPaths> ChooseAmong(JobPaths paths, const JobOptions& options) {
  const std::string folder = paths.ranks.front().trace.parent_path().string();
  if (const Status settled = SettleRanks(paths, options); !settled.ok()) {
    return UsageError(fmt::format("{}: {}", folder, settled.error().message));
  }
  if (options.rank) {
    if (paths.ranks.size() > 1) {
      std::erase_if(paths.ranks, [&](const RankPaths& rank) { return rank.rank != options.rank; });
    }
    if (paths.ranks.size() != 1) {
      return UsageError(fmt::format("{} has {} for rank {}", folder,
                                    Counted(std::ssize(paths.ranks), "trace"), *options.rank));
    }
    paths = {.ranks = std::move(paths.ranks)};
  }
  paths.ranks.front().is_alone = paths.ranks.size() == 1;
  return paths;
}

Result<JobPaths> ChooseTraces(const std::filesystem::path& path, const JobOptions& options) {
  Result<JobPaths> paths = FindJob(path);
  return paths.ok() ? ChooseAmong(*std::move(paths), options) : paths;
}

}  // namespace et
