#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <ctime>
#include <iomanip>
#include <sstream>

#include "et/base/text.h"
#include "et/rules/families.h"

namespace et {
namespace {

// When one rank was recorded, in seconds on its host's local clock.
struct Recording {
  const RankDigest* rank;
  double start;
  double end;
  double boot;  // When the host's steady clock was zero. It tells hosts apart.
};

// Trace generators give every rank the same header, with no time or with whole seconds.
bool WasWrittenByPyTorch(const Origin& origin) {
  return !origin.time.empty() && origin.finish_ms > 0 &&
         (origin.start_ms % 1000 != 0 || origin.finish_ms % 1000 != 0);
}

void FindCopies(std::span<const RankDigest> ranks, Findings& findings) {
  std::map<std::pair<Origin, std::int64_t>, const RankDigest*> seen;
  for (const RankDigest& rank : ranks) {
    if (!WasWrittenByPyTorch(rank.origin)) continue;
    const RankDigest& first =
        *seen.try_emplace({rank.origin, rank.account.nodes.total()}, &rank).first->second;
    if (first.file == rank.file) {
      continue;  // The rank itself, or one trace that the user gave for all ranks.
    }
    findings.Add({.rule = Rule::kCopiedRank,
                  .place = {.rank = rank.comms.rank},
                  .message = fmt::format(
                      "it is a copy of {}: process {} wrote both, in the same milliseconds",
                      first.file, rank.origin.pid),
                  .involves = {{.rank = first.comms.rank}, {.rank = rank.comms.rank}}});
  }
}

// Returns nullopt if the rank never really communicated: fake-backend ranks need not run together.
std::optional<Recording> RecordingOf(const RankDigest& rank) {
  const auto was_sent = [](const Collective& call) {
    return call.is_from_nccl || call.state == CallState::kEnded;
  };
  if (rank.is_dry_run || !WasWrittenByPyTorch(rank.origin) ||
      std::ranges::none_of(rank.comms.collectives.forms(), was_sent)) {
    return std::nullopt;
  }
  std::tm time = {};
  if (!(std::istringstream(rank.origin.time) >> std::get_time(&time, "%Y-%m-%d %H:%M:%S"))) {
    return std::nullopt;
  }
  const auto start = static_cast<double>(timegm(&time));
  const double boot = start - (static_cast<double>(rank.origin.start_ms) / 1000);
  return Recording{&rank, start, boot + (static_cast<double>(rank.origin.finish_ms) / 1000), boot};
}

void FindOtherRuns(std::span<const RankDigest> ranks, Findings& findings) {
  constexpr double kClockStep = 1;  // The local clock gives whole seconds.
  constexpr double kSkew = 60;
  constexpr double kTimeZoneStep = 15 * 60;
  std::vector<Recording> recordings;
  for (const RankDigest& rank : ranks) {
    if (const auto recording = RecordingOf(rank)) recordings.push_back(*recording);
  }
  if (recordings.empty()) return;
  std::ranges::stable_sort(recordings, {}, &Recording::start);
  const Recording& usual = recordings[recordings.size() / 2];
  for (const Recording& other : recordings) {
    const double apart = std::max(other.start - usual.end, usual.start - other.end);
    const double boots_apart = std::abs(other.boot - usual.boot);
    const bool is_same_host = boots_apart <= kClockStep;
    const bool is_time_zone =
        apart < 26 * 3600 &&
        std::abs(std::remainder(other.start - usual.start, kTimeZoneStep)) < kSkew;
    if (is_same_host ? apart <= 2 * kClockStep : apart <= kSkew || is_time_zone) continue;
    Finding finding{
        .rule = is_same_host ? Rule::kDifferentRuns : Rule::kClocksApart,
        .message = fmt::format("{} was recorded at {} and {} at {}, with {:.0f} s between them",
                               other.rank->file, other.rank->origin.time, usual.rank->file,
                               usual.rank->origin.time, apart),
        .involves = {{.rank = other.rank->comms.rank}, {.rank = usual.rank->comms.rank}}};
    if (recordings.size() > 2) finding.place = finding.involves.front();
    findings.Add(std::move(finding));
  }
}

// Ranks that issue the same collectives should compute about the same number of FLOPs.
void CheckComputeIsEven(std::span<const RankDigest> ranks, Findings& findings) {
  constexpr std::int64_t kMaxFlopsRatio = 4;
  std::map<std::uint64_t, std::vector<const RankDigest*>> programs;
  for (const RankDigest& rank : ranks) {
    std::uint64_t program = 0;
    const CallList& calls = rank.comms.collectives;
    const std::vector<std::uint64_t> keys = MatchKeysOfForms(calls);
    for (std::size_t call = 0; call < calls.size(); ++call) {
      program =
          Mix(program + keys[calls.FormNumberOf(call)], static_cast<int>(calls.FormOf(call).kind));
    }
    if (!calls.empty()) programs[program].push_back(&rank);
  }
  for (const auto& [program, peers] : programs) {
    const auto [least, most] =
        std::ranges::minmax(peers, {}, [](const RankDigest* rank) { return rank->cost.flops; });
    if (most->cost.flops / kMaxFlopsRatio <= least->cost.flops) continue;
    findings.Add(
        {.rule = Rule::kComputeDiffers,
         .message = fmt::format("ranks {} and {} issue the same collectives, but compute {} and {}",
                                least->comms.rank, most->comms.rank, FormatFlops(least->cost.flops),
                                FormatFlops(most->cost.flops)),
         .involves = {{.rank = least->comms.rank}, {.rank = most->comms.rank}}});
  }
}

}  // namespace

void CheckFiles(std::span<const RankDigest> ranks, Findings& findings) {
  FindCopies(ranks, findings);
  FindOtherRuns(ranks, findings);
}

void CheckRanks(const Job& job, Findings& findings) { CheckComputeIsEven(job.ranks, findings); }

}  // namespace et
