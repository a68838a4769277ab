#include "et/match/noted_hangs.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <iterator>
#include <map>
#include <ranges>
#include <set>
#include <utility>

#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/match/sequences.h"

namespace et {
namespace {

using Past = Histories::Call;

// A call that a rank cannot get past.
struct Obstacle {
  Past call;
  std::vector<int> absent;    // The members that never issued it.
  std::optional<Past> rival;  // A member's call in the same turn that differs.
};

bool TakesFromAnySource(const CallHistory& rank) {
  return std::ranges::count(rank.signatures, CollectiveKind::kRecvAnySource, &Collective::kind) > 0;
}

Obstacle Examine(const Histories& job, Past call) {
  Obstacle obstacle{call};
  const Histories::Exchanges* const sequence = job.SequenceOf(call);
  if (sequence == nullptr) return obstacle;
  // Such a receive takes its turn in no sender's sequence.
  if (sequence->is_transfer && TakesFromAnySource(job[sequence->ranks.back()])) return obstacle;
  const std::vector<Past>& others = sequence->by_turn.at(call.past->turn);
  // Against the first or the last, so that a large group costs no look at every pair.
  for (const Past other : {others.front(), others.back()}) {
    if (job.KeyOf(other) != job.KeyOf(call)) obstacle.rival = other;
  }
  if (call.past->state == CallState::kEnded || others.size() == sequence->ranks.size()) {
    return obstacle;
  }
  for (const int member : sequence->ranks) {
    const auto issued = sequence->issued.find(member);
    if (issued == sequence->issued.end() || issued->second <= call.past->turn) {
      obstacle.absent.push_back(member);
    }
  }
  return obstacle;
}

// For each rank, the call that it waits in, else its first that cannot end.
std::map<int, Obstacle> FindObstacles(const Histories& job) {
  std::map<int, Obstacle> obstacles;
  for (int rank = 0; rank < job.size(); ++rank) {
    for (const PastCall& call : job[rank].calls) {
      const bool is_blocked = call.state == CallState::kBlocked;
      if (!is_blocked && (obstacles.contains(rank) || call.state == CallState::kEnded)) continue;
      Obstacle obstacle = Examine(job, {rank, &call});
      const bool cannot_end = !obstacle.absent.empty() || obstacle.rival;
      // A rank that closed its notes with a call in flight has simply gone on.
      if (is_blocked || (cannot_end && !job[rank].is_closed)) {
        if (cannot_end || !obstacles.contains(rank)) obstacles[rank] = std::move(obstacle);
        if (is_blocked) break;
      }
    }
  }
  return obstacles;
}

std::optional<Obstacle> FindFirstRivals(const Histories& job) {
  for (const Histories::Exchanges& sequence : job.sequences()) {
    for (const auto& [turn, calls] : sequence.by_turn) {
      for (const Past call : calls) {
        if (job.KeyOf(call) == job.KeyOf(calls.front())) continue;
        if (Obstacle obstacle = Examine(job, call); obstacle.rival) return obstacle;
      }
    }
  }
  return std::nullopt;
}

OddRank Stopped(const Histories& job, int rank) {
  const CallHistory& history = job[rank];
  OddRank odd{.place = {.rank = rank}};
  const SourceLocation* location = nullptr;
  if (!history.is_closed && history.idle_s > 0) {
    location = history.FindPlace(history.idle_place);
    odd.what = fmt::format("rank {} stalled outside any call{}, for {:g} s or more", rank,
                           AtLocation(location), history.idle_s);
  } else {
    odd.what = fmt::format("rank {} {}", rank, history.is_closed ? "issued no more calls" : "died");
    if (!history.calls.empty()) {
      location = job.LocationOf({rank, &history.calls.back()});
      odd.what += " after " + job.Describe({rank, &history.calls.back()});
    }
  }
  if (location != nullptr) odd.source = *location;
  return odd;
}

// Each rank's collectives by their number, as far back as all ranks still hold them.
class Lockstep {
 public:
  explicit Lockstep(const Histories& job) : job_(job), calls_(job.size()) {
    for (int rank = 0; rank < job.size(); ++rank) {
      std::int64_t previous = -1;
      for (const PastCall& call : job[rank].calls) {
        if (call.number < 0) continue;
        if (call.number != previous + 1) first_ = std::max(first_, call.number);
        calls_[rank][previous = call.number] = &call;
      }
    }
  }

  // Ranks that wait have no say, since they never got further.
  std::optional<OddRank> FindOdd(const std::map<int, Obstacle>& waiting) const {
    for (std::int64_t number = first_;; ++number) {
      std::map<std::uint64_t, std::vector<int>> sides;
      for (int rank = 0; rank < job_.size(); ++rank) {
        const std::optional<Past> call = At(rank, number);
        if (call || !(waiting.contains(rank) || job_[rank].is_left_out)) {
          sides[call ? RoleOf(*call) : 0].push_back(rank);
        }
      }
      if (sides.size() == 1 && !sides.contains(0)) continue;
      if (sides.size() != 2) return std::nullopt;
      const auto [odd, usual] = std::ranges::minmax_element(
          sides, {}, [](const auto& side) { return side.second.size(); });
      if (odd->second.size() != 1 || usual->second.size() < 2) return std::nullopt;
      return Explain(odd->second.front(), usual->second, number);
    }
  }

 private:
  std::optional<Past> At(int rank, std::int64_t number) const {
    const auto found = calls_[rank].find(number);
    return found != calls_[rank].end() ? std::optional(Past{rank, found->second}) : std::nullopt;
  }

  // The same for the calls of like groups: those of one size and spacing.
  std::uint64_t RoleOf(Past call) const {
    const std::vector<int>& members = job_.MembersOf(call);
    const bool has_no_like = std::ssize(members) == job_.size();
    return HashOf(job_.KeyOf(call), members.size(),
                  has_no_like ? std::hash<std::string>()(job_.SignatureOf(call).group.name) : 0,
                  members.size() > 1 ? std::int64_t{members[1]} - members[0] : 0);
  }

  bool AreAtOtherLines(int rank, int other, std::int64_t number) const {
    const std::optional<Past> own = At(rank, number);
    const std::optional<Past> theirs = At(other, number);
    return own && theirs &&
           AtLocation(job_.LocationOf(*own)) != AtLocation(job_.LocationOf(*theirs));
  }

  OddRank Explain(int rank, const std::vector<int>& others, std::int64_t number) const {
    // Calls that are alike hide a skip for a while, but their lines show it.
    const bool stalled = !At(rank, number) && job_[rank].idle_s > 0 && !job_[rank].is_closed;
    while (!stalled && AreAtOtherLines(rank, others.front(), number - 1)) --number;
    const std::optional<Past> own = At(rank, number);
    const std::optional<Past> theirs = At(others.front(), number);
    OddRank odd = own ? OddRank{.place = {rank, own->past->node},
                                .what = fmt::format("rank {} issued {}", rank, job_.Describe(*own))}
                      : Stopped(job_, rank);
    if (const SourceLocation* const location = own ? job_.LocationOf(*own) : nullptr) {
      odd.source = *location;
    }
    odd.what += fmt::format(", where {} issued {}", ListRanks(others),
                            theirs ? job_.Describe(*theirs) : "no more");
    if (theirs && job_.MembersOf(*theirs).size() <= others.size()) odd.what += " or its like";
    return odd;
  }

  const Histories& job_;
  std::vector<std::map<std::int64_t, const PastCall*>> calls_;
  std::int64_t first_ = 0;
};

std::string DescribeWaits(const Histories& job, const std::map<int, Obstacle>& obstacles,
                          std::optional<int> culprit) {
  constexpr std::size_t kShown = 4;
  // Ranks that wait for the same ranks in the same call are named together.
  std::map<std::pair<bool, std::string>, std::vector<int>> alike;
  for (const auto& [rank, obstacle] : obstacles) {
    std::string text = obstacle.absent.empty() ? "" : " for " + ListRanks(obstacle.absent);
    text += " in " + job.Describe(obstacle.call);
    const std::string wait = AtLocation(job[rank].FindPlace(obstacle.call.past->wait_place));
    if (!wait.empty() && !text.ends_with(wait)) text += ", from a wait" + wait;
    const bool is_direct = rank == culprit || std::ranges::count(obstacle.absent, culprit) > 0;
    alike[{!is_direct, text}].push_back(rank);
  }
  std::string text;
  std::size_t shown = 0;
  for (const auto& [key, ranks] : alike) {
    if (shown++ == kShown) return text + fmt::format("; and {} more", alike.size() - kShown);
    text += fmt::format("{}{} wait{}{}", text.empty() ? "" : "; ", ListRanks(ranks),
                        ranks.size() == 1 ? "s" : "", key.second);
  }
  return text;
}

// A job that is killed while it is healthy has ranks in the middle of calls too. So the wait must
// have failed, or be longer than earlier ones and either long or shared by the whole job.
bool StandsStill(const Histories& job, const Obstacle& obstacle, bool are_all_idle) {
  constexpr double kLongS = 8;
  const CallHistory& rank = job[obstacle.call.rank];
  const bool lacks_a_rank = !obstacle.absent.empty();
  if (lacks_a_rank && obstacle.call.past->has_failed) return true;
  return rank.idle_s > 2 * rank.usual_idle_s &&
         (rank.idle_s >= kLongS || (lacks_a_rank && are_all_idle));
}

}  // namespace

std::optional<OddRank> FindOddRank(const Histories& job) {
  return Lockstep(job).FindOdd(FindObstacles(job));
}

std::optional<Finding> FindNotedHang(const Histories& job) {
  const std::map<int, Obstacle> obstacles = FindObstacles(job);
  const std::optional<Obstacle> rivals = FindFirstRivals(job);
  const bool are_all_idle = std::ranges::all_of(std::views::iota(0, job.size()), [&](int rank) {
    return job[rank].is_closed || job[rank].idle_s > 0;
  });
  if (!rivals && std::ranges::none_of(obstacles, [&](const auto& entry) {
        return StandsStill(job, entry.second, are_all_idle);
      })) {
    return std::nullopt;
  }
  Finding finding{.rule = Rule::kNeverEnded};
  std::set<int> awaited;
  std::vector<int> free;  // Those of them that wait for nobody.
  for (const auto& [rank, obstacle] : obstacles) {
    finding.involves.push_back({rank, obstacle.call.past->node});
    awaited.insert(obstacle.absent.begin(), obstacle.absent.end());
  }
  std::ranges::copy_if(awaited, std::back_inserter(free),
                       [&](int rank) { return !obstacles.contains(rank); });

  std::optional<OddRank> odd = Lockstep(job).FindOdd(obstacles);
  if (!odd && !rivals && free.size() == 1) odd = Stopped(job, free.front());
  if (odd) {
    finding.place = odd->place;
    finding.source = odd->source;
    finding.message = odd->what;
  } else if (rivals && rivals->rival) {
    finding.message =
        fmt::format("rank {} issued {}, where rank {} issued {}", rivals->call.rank,
                    job.Describe(rivals->call), rivals->rival->rank, job.Describe(*rivals->rival));
  } else if (!free.empty()) {
    finding.message = Stopped(job, free.front()).what + "; nor did calls come from " +
                      ListRanks({free.begin() + 1, free.end()});
  } else if (!awaited.empty()) {
    finding.rule = Rule::kDeadlock;
    finding.message = "deadlock";
  } else {
    finding.message =
        "no rank is missing from its call, so the backend or the network may be at fault";
  }
  if (!obstacles.empty()) {
    finding.message += ": " + DescribeWaits(job, obstacles, finding.place.rank);
  }
  return finding;
}

}  // namespace et
