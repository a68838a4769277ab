#include "et/comm/diagnosis.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <ranges>
#include <set>

#include "et/base/numbers.h"
#include "et/base/text.h"

namespace et {
namespace {

// Compares the n-th collective of all ranks, starting at the first n that every rank's notes hold.
class Lockstep {
 public:
  Lockstep(const Exchanges& job, const Standstill& standstill)
      : job_(job), standstill_(standstill), calls_(job.size()) {
    for (int rank = 0; rank < job.size(); ++rank) {
      std::int64_t previous = -1;
      for (int call = 0; call < std::ssize(job.LogOf(rank).collectives); ++call) {
        const NotedCall* const note = job.NoteOf({rank, call});
        if (note == nullptr || note->number < 0 || !standstill.has_started({rank, call})) continue;
        if (note->number != previous + 1) first_ = std::max(first_, note->number);
        calls_[rank][previous = note->number] = call;
      }
    }
  }

  struct Split {
    int odd = 0;
    std::vector<int> others;
    std::int64_t number = 0;
  };

  // Finds the first collective at which the ranks differ. Empty unless exactly one rank differs
  // from all others. A blocked rank is ignored after its last call, because it never got further.
  std::optional<Split> FindSplit() const {
    for (std::int64_t number = first_;; ++number) {
      std::map<std::uint64_t, std::vector<int>> sides;
      for (int rank = 0; rank < job_.size(); ++rank) {
        const std::optional<CallRef> call = At(rank, number);
        if (call || !(standstill_.waits.contains(rank) || job_.LogOf(rank).is_left_out)) {
          sides[call ? KeyAcrossGroups(*call) : 0].push_back(rank);
        }
      }
      if (sides.size() == 1 && !sides.contains(0)) continue;
      if (sides.size() != 2) return std::nullopt;
      const auto [odd, usual] = std::ranges::minmax_element(
          sides, {}, [](const auto& side) { return side.second.size(); });
      if (odd->second.size() != 1 || usual->second.size() < 2) return std::nullopt;
      return Split{odd->second.front(), usual->second, number};
    }
  }

  std::optional<CallRef> At(int rank, std::int64_t number) const {
    const auto found = calls_[rank].find(number);
    return found != calls_[rank].end() ? std::optional(CallRef{rank, found->second}) : std::nullopt;
  }

  bool AreAtOtherLines(int rank, int other, std::int64_t number) const {
    const std::optional<CallRef> own = At(rank, number);
    const std::optional<CallRef> theirs = At(other, number);
    return own && theirs &&
           AtLocation(job_.LocationOf(*own)) != AtLocation(job_.LocationOf(*theirs));
  }

 private:
  // A hash that is equal for the same call on groups of the same size and stride, such as all
  // tensor-parallel groups.
  std::uint64_t KeyAcrossGroups(CallRef call) const {
    const std::vector<int>& members = job_.MembersOf(call);
    const bool has_all_ranks = std::ssize(members) == job_.size();
    return HashOf(job_.KeyOf(call), members.size(),
                  has_all_ranks ? std::hash<std::string>()(job_.FormOf(call).group.name) : 0,
                  members.size() > 1 ? std::int64_t{members[1]} - members[0] : 0);
  }

  const Exchanges& job_;
  const Standstill& standstill_;
  std::vector<std::map<std::int64_t, int>> calls_;  // For each rank, by NotedCall::number.
  std::int64_t first_ = 0;
};

bool HasStalled(const CallLog& log) {
  return log.notes && !log.notes->is_closed && log.notes->idle_s > 0;
}

using WaitGraph = std::map<int, std::span<const int>>;

std::vector<int> ShortestCycleFrom(int start, const WaitGraph& graph) {
  std::map<int, int> came_from;
  for (std::deque<int> queue = {start}; !queue.empty(); queue.pop_front()) {
    for (const int next : graph.at(queue.front())) {
      if (came_from.emplace(next, queue.front()).second) queue.push_back(next);
    }
    if (!came_from.contains(start)) continue;
    std::vector<int> cycle = {start};
    for (int rank = came_from[start]; rank != start; rank = came_from[rank]) cycle.push_back(rank);
    std::reverse(cycle.begin() + 1, cycle.end());
    return cycle;
  }
  return {};
}

}  // namespace

Diagnosis::Attendance Diagnosis::TakeAttendance(int exchange) const {
  const Sequence& sequence = job_.SequenceOf(exchange);
  Attendance attendance;
  // If the receiver ever receives from any source, that may match this send, so nobody is absent.
  if (sequence.is_transfer && job_.LogOf(sequence.ranks.back()).notes &&
      job_.ReceivesFromAnySource(sequence.ranks.back())) {
    return attendance;
  }
  std::ranges::copy_if(job_.all()[exchange].calls, std::back_inserter(attendance.present),
                       standstill_.has_started);
  const std::int64_t turn = job_.all()[exchange].turn;
  for (std::size_t i = 0; i < sequence.ranks.size(); ++i) {
    // Hang mode keeps only the latest calls, so a later call also proves that this one was issued.
    const auto is_this_or_later = [&](int number) {
      const CallRef call{sequence.ranks[i], number};
      const std::int64_t own = job_.TurnOf(call);
      return (own == turn || (own > turn && job_.NoteOf(call) != nullptr)) &&
             standstill_.has_started(call);
    };
    if (std::ranges::none_of(sequence.calls[i] | std::views::reverse, is_this_or_later)) {
      attendance.absent.push_back(sequence.ranks[i]);
    }
  }
  return attendance;
}

Diagnosis::Obstacle Diagnosis::Examine(CallRef call) {
  const int exchange = job_.IndexOf(call);
  if (exchange == Exchanges::kUnplaced) return {standstill_.stopped};
  const auto [entry, is_new] = attendances_.try_emplace(exchange);
  if (is_new) entry->second = TakeAttendance(exchange);
  const auto& [absent, present] = entry->second;
  Obstacle obstacle{absent};
  if (job_.NoteOf(call) == nullptr || present.empty()) return obstacle;
  // Compare only with the first and last participant, to stay linear in the size of the group.
  for (const CallRef other : {present.front(), present.back()}) {
    if (job_.KeyOf(other) != job_.KeyOf(call)) obstacle.mismatch = other;
  }
  return obstacle;
}

std::optional<CallRef> Diagnosis::FindDisagreement() {
  std::optional<std::tuple<int, std::int64_t, int, int>> first;
  for (const Exchange& exchange : job_.all()) {
    const auto differing = std::ranges::find_if(exchange.calls, [&](CallRef call) {
      return job_.NoteOf(call) != nullptr &&
             job_.KeyOf(call) != job_.KeyOf(exchange.calls.front()) &&
             standstill_.has_started(call) && Examine(call).mismatch;
    });
    if (differing == exchange.calls.end()) continue;
    const std::tuple own(exchange.sequence, exchange.turn, differing->rank, differing->number);
    first = std::min(first.value_or(own), own);
  }
  return first ? std::optional(CallRef{std::get<2>(*first), std::get<3>(*first)}) : std::nullopt;
}

OddRank Diagnosis::DescribeStop(int rank) const {
  const CallLog& log = job_.LogOf(rank);
  OddRank odd{.place = {.rank = rank}};
  const SourceLocation* location = nullptr;
  if (!log.notes) {
    odd.what = fmt::format("rank {} stopped outside any collective", rank);
  } else if (HasStalled(log)) {
    location = log.notes->FindPlace(log.notes->idle_place);
    odd.what = fmt::format("rank {} stalled outside any collective{}, for {:g} s or more", rank,
                           AtLocation(location), log.notes->idle_s);
  } else {
    odd.what =
        fmt::format("rank {} {}", rank, log.notes->is_closed ? "issued no more calls" : "died");
    if (!log.collectives.empty()) {
      const CallRef last{rank, static_cast<int>(log.collectives.size()) - 1};
      location = job_.LocationOf(last);
      odd.what += " after " + job_.Describe(last);
    }
  }
  if (location != nullptr) odd.source = *location;
  return odd;
}

std::optional<OddRank> Diagnosis::FindOddRank() const {
  const Lockstep lockstep(job_, standstill_);
  const std::optional<Lockstep::Split> split = lockstep.FindSplit();
  if (!split) return std::nullopt;
  auto [rank, others, number] = *split;
  // Identical calls can hide a skipped one, so step back while the ranks' source lines differ.
  const bool stalled = !lockstep.At(rank, number) && HasStalled(job_.LogOf(rank));
  while (!stalled && lockstep.AreAtOtherLines(rank, others.front(), number - 1)) --number;
  const std::optional<CallRef> own = lockstep.At(rank, number);
  const std::optional<CallRef> theirs = lockstep.At(others.front(), number);
  OddRank odd = own ? OddRank{.place = job_.PlaceOf(*own),
                              .what = fmt::format("rank {} issued {}", rank, job_.Describe(*own))}
                    : DescribeStop(rank);
  if (const SourceLocation* const location = own ? job_.LocationOf(*own) : nullptr) {
    odd.source = *location;
  }
  odd.what += fmt::format(", where {} issued {}", ListRanks(others),
                          theirs ? job_.Describe(*theirs) : "no more");
  if (theirs && job_.MembersOf(*theirs).size() <= others.size()) {
    odd.what += " or the same on their own group";
  }
  return odd;
}

// Finds a cycle of ranks that wait for each other. Every awaited rank must itself be blocked.
std::vector<int> Diagnosis::FindShortestCycle() {
  // These limits bound the time for a large job, where the cycle found may not be the shortest.
  constexpr std::size_t kMostEdges = 32;
  constexpr int kMostStarts = 64;
  WaitGraph graph;
  for (const auto& [rank, call] : standstill_.waits) {
    const std::span<const int> absent = ObstacleOf(rank).absent;
    graph[rank] = absent.first(std::min(absent.size(), kMostEdges));
  }
  std::vector<int> starts;
  for (const int rank : graph | std::views::keys | std::views::take(kMostStarts)) {
    starts.push_back(rank);
  }
  int in_cycle = starts.front();
  for (std::set<int> seen; seen.insert(in_cycle).second && !graph[in_cycle].empty();) {
    in_cycle = graph[in_cycle].front();
  }
  starts.push_back(in_cycle);
  std::vector<int> shortest;
  for (const int start : starts) {
    std::vector<int> cycle = ShortestCycleFrom(start, graph);
    if (!cycle.empty() && (shortest.empty() || cycle.size() < shortest.size())) shortest = cycle;
    if (shortest.size() == 2) break;
  }
  return shortest;
}

std::string Diagnosis::DescribeWait(CallRef call, std::span<const int> absent) const {
  std::string text = absent.empty() ? "" : " for " + ListRanks(absent);
  text += " in " + job_.Describe(call);
  const std::optional<LogNotes>& notes = job_.LogOf(call.rank).notes;
  const std::string wait =
      notes ? AtLocation(notes->FindPlace(notes->calls[call.number].wait_place)) : "";
  return wait.empty() || text.ends_with(wait) ? text : text + ", from a wait" + wait;
}

// Returns nothing if each wait is in a call that `said` describes, and no rank is absent from it.
std::string Diagnosis::DescribeWaits(std::optional<int> culprit, std::string_view said) {
  constexpr std::size_t kShown = 4;
  // Ranks with the same wait are named together. Those that wait for the culprit come first.
  std::map<std::pair<bool, std::string>, std::vector<int>> ranks_by_wait;
  for (const auto& [rank, call] : standstill_.waits) {
    const std::span<const int> absent = ObstacleOf(rank).absent;
    const bool is_direct = culprit && (rank == culprit || std::ranges::count(absent, *culprit) > 0);
    ranks_by_wait[{!is_direct, DescribeWait({rank, call}, absent)}].push_back(rank);
  }
  const auto is_said = [&](const auto& wait) {
    constexpr std::string_view kIn = " in ";
    const std::string& text = wait.first.second;
    return text.starts_with(kIn) && Contains(said, text.substr(kIn.size()));
  };
  if (std::ranges::all_of(ranks_by_wait, is_said)) return "";
  std::string text;
  for (const auto& [key, ranks] : ranks_by_wait | std::views::take(kShown)) {
    text += fmt::format("{} {} wait{}{}", text.empty() ? ":" : ";", ListRanks(ranks),
                        ranks.size() == 1 ? "s" : "", key.second);
  }
  return ranks_by_wait.size() > kShown
             ? text + fmt::format("; and {} more", ranks_by_wait.size() - kShown)
             : text;
}

Finding Diagnosis::Explain() {
  Finding finding{.rule = Rule::kNeverEnded};
  std::set<const int*> lists;  // Ranks in one exchange share an `absent` list. Read each list once.
  std::set<int> awaited;
  for (const auto& [rank, call] : standstill_.waits) {
    finding.involves.push_back(job_.PlaceOf({rank, call}));
    const std::span<const int> absent = ObstacleOf(rank).absent;
    if (lists.insert(absent.data()).second) awaited.insert(absent.begin(), absent.end());
  }
  for (const int rank : standstill_.stopped) finding.involves.push_back({.rank = rank});
  std::vector<int> stopped;
  std::ranges::copy_if(awaited, std::back_inserter(stopped),
                       [&](int rank) { return !standstill_.waits.contains(rank); });

  const std::optional<CallRef> differing = FindDisagreement();
  std::optional<OddRank> odd = FindOddRank();
  if (!odd && !differing && stopped.size() == 1) odd = DescribeStop(stopped.front());
  if (odd) {
    finding.place = odd->place;
    finding.source = odd->source;
    finding.message = odd->what;
    if (!differing && odd->place.rank && HasStalled(job_.LogOf(*odd->place.rank))) {
      finding.advice = "Find out why that rank does not get past that line.";
    }
  } else if (differing) {
    const CallRef mismatch = Examine(*differing).mismatch.value_or(*differing);
    finding.message =
        fmt::format("rank {} issued {}, where rank {} issued {}", differing->rank,
                    job_.Describe(*differing), mismatch.rank, job_.Describe(mismatch));
  } else if (!stopped.empty()) {
    finding.message = DescribeStop(stopped.front()).what + "; nor did calls come from " +
                      ListRanks(std::span(stopped).subspan(1));
  } else if (awaited.empty()) {
    finding.message =
        job_.LogOf(0).notes
            ? "no rank is missing from its call, so the backend or the network may be at fault"
            : "calls began and never ended";
  } else {
    finding.rule = Rule::kDeadlock;
    finding.message = "deadlock";
    const std::vector<int> cycle = FindShortestCycle();
    if (!cycle.empty()) finding.involves.clear();
    for (std::size_t i = 0; i < cycle.size(); ++i) {
      const CallRef call{cycle[i], standstill_.waits.at(cycle[i])};
      finding.involves.push_back(job_.PlaceOf(call));
      finding.message += fmt::format("{} rank {} waits{}", i == 0 ? ":" : ";", call.rank,
                                     DescribeWait(call, {&cycle[(i + 1) % cycle.size()], 1}));
    }
    if (!cycle.empty()) return finding;
  }
  finding.message += DescribeWaits(finding.place.rank, finding.message);
  return finding;
}

}  // namespace et
