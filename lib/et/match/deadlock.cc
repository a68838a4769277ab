#include "et/match/deadlock.h"

#include <fmt/format.h>

#include <algorithm>
#include <deque>
#include <map>
#include <numeric>
#include <optional>
#include <utility>

namespace et {
namespace {

class Simulation {
 public:
  Simulation(std::span<const RankComms> ranks, std::span<const Sequence> sequences)
      : ranks_(ranks), sequences_(sequences), states_(ranks.size()), arrivals_(sequences.size()) {
    for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
      states_[rank].turns.resize(ranks[rank].collectives.size());
      states_[rank].blockers.resize(ranks[rank].collectives.size() + 1);
    }
    for (int sequence = 0; sequence < std::ssize(sequences); ++sequence) {
      arrivals_[sequence].resize(sequences[sequence].calls.front().size());
      for (std::size_t participant = 0; participant < sequences[sequence].ranks.size();
           ++participant) {
        int turn = 0;
        for (const int call : sequences[sequence].calls[participant]) {
          states_[sequences[sequence].ranks[participant]].turns[call] = {sequence, turn++};
        }
      }
    }
  }

  void Run() {
    std::vector<int> ready(ranks_.size());
    std::iota(ready.begin(), ready.end(), 0);
    while (!ready.empty()) {
      const int rank = ready.back();
      ready.pop_back();
      State& state = states_[rank];
      while (state.issued < std::ssize(state.turns) && state.blockers[state.issued] == 0) {
        Issue(rank, ready);
      }
    }
  }

  // For each rank that `rank` is waiting for, the call at which it waits.
  std::map<int, int> Awaited(int rank) {
    std::map<int, int> awaited;
    const State& state = states_[rank];
    for (int call = 0; call < state.issued && state.blockers[state.issued] > 0; ++call) {
      if (WaitPoint(rank, call) != state.issued) continue;
      for (const int other : Latecomers(state.turns[call])) awaited.emplace(other, call);
    }
    return awaited;
  }

 private:
  struct Turn {
    int sequence;
    int turn;
  };
  struct State {
    int issued = 0;
    std::vector<Turn> turns;    // For each call.
    std::vector<int> blockers;  // How many unfinished calls are waited for before each call.
  };

  // Only the first few, or half of a large job would wait for each rank of the other half.
  const std::vector<int>& Latecomers(Turn exchange) {
    constexpr std::size_t kMost = 32;
    const auto [entry, is_new] = latecomers_.try_emplace({exchange.sequence, exchange.turn});
    std::vector<int>& late = entry->second;
    const Sequence& sequence = sequences_[exchange.sequence];
    for (std::size_t participant = 0;
         is_new && participant < sequence.ranks.size() && late.size() < kMost; ++participant) {
      const int other = sequence.ranks[participant];
      if (sequence.calls[participant][exchange.turn] >= states_[other].issued) {
        late.push_back(other);
      }
    }
    return late;
  }

  int WaitPoint(int rank, int call) const {
    const CallList& calls = ranks_[rank].collectives;
    return std::clamp(calls.WaitedAfter(call), call + 1, static_cast<int>(calls.size()));
  }

  void Issue(int rank, std::vector<int>& ready) {
    const int call = states_[rank].issued++;
    ++states_[rank].blockers[WaitPoint(rank, call)];
    const auto [sequence, turn] = states_[rank].turns[call];
    if (++arrivals_[sequence][turn] < sequences_[sequence].ranks.size()) return;
    for (std::size_t participant = 0; participant < sequences_[sequence].ranks.size();
         ++participant) {
      const int member = sequences_[sequence].ranks[participant];
      if (--states_[member]
                .blockers[WaitPoint(member, sequences_[sequence].calls[participant][turn])] == 0) {
        ready.push_back(member);
      }
    }
  }

  std::span<const RankComms> ranks_;
  std::span<const Sequence> sequences_;
  std::vector<State> states_;
  std::vector<std::vector<std::size_t>> arrivals_;  // By sequence and turn.
  std::map<std::pair<int, int>, std::vector<int>> latecomers_;
};

using WaitGraph = std::vector<std::map<int, int>>;

std::vector<int> ShortestCycleFrom(int start, const WaitGraph& graph) {
  std::map<int, int> came_from;
  for (std::deque<int> queue = {start}; !queue.empty(); queue.pop_front()) {
    for (const auto& [next, call] : graph[queue.front()]) {
      if (came_from.emplace(next, queue.front()).second) queue.push_back(next);
    }
    if (!came_from.contains(start)) continue;
    std::vector<int> cycle;
    for (int rank = came_from[start]; rank != start; rank = came_from[rank]) {
      cycle.push_back(rank);
    }
    cycle.push_back(start);
    std::ranges::reverse(cycle);
    return cycle;
  }
  return {};
}

// A rank that is stuck waits for another that is, so following the waits ends in a cycle.
std::optional<int> FindRankInCycle(const WaitGraph& graph) {
  const auto stuck = std::ranges::find_if(graph, [](const auto& waits) { return !waits.empty(); });
  if (stuck == graph.end()) return std::nullopt;
  auto rank = static_cast<int>(stuck - graph.begin());
  for (std::vector<bool> seen(graph.size()); !seen[rank]; rank = graph[rank].begin()->first) {
    seen[rank] = true;
  }
  return rank;
}

}  // namespace

void CheckForDeadlock(std::span<const RankComms> ranks, std::span<const Sequence> sequences,
                      Findings& findings) {
  Simulation simulation(ranks, sequences);
  simulation.Run();
  WaitGraph graph;
  for (int rank = 0; rank < std::ssize(ranks); ++rank) {
    graph.push_back(simulation.Awaited(rank));
  }
  const std::optional<int> in_cycle = FindRankInCycle(graph);
  if (!in_cycle) return;
  // Each try may visit every rank, so a large job gets only a few.
  constexpr int kMostTries = 64;
  std::vector<int> shortest;
  const auto try_from = [&](int rank) {
    std::vector<int> cycle = ShortestCycleFrom(rank, graph);
    if (!cycle.empty() && (shortest.empty() || cycle.size() < shortest.size())) {
      shortest = std::move(cycle);
    }
  };
  for (int rank = 0; rank < std::ssize(ranks) && rank < kMostTries && shortest.size() != 2;
       ++rank) {
    try_from(rank);
  }
  try_from(*in_cycle);
  Finding finding{.rule = Rule::kDeadlock, .message = "deadlock"};
  for (std::size_t i = 0; i < shortest.size(); ++i) {
    const int rank = shortest[i];
    const int next = shortest[(i + 1) % shortest.size()];
    const Collective& call = ranks[rank].collectives[graph[rank].at(next)];
    finding.message += fmt::format("{} rank {} waits for rank {} in {} (node {})",
                                   i == 0 ? ":" : ";", rank, next, ToText(call), call.node);
    finding.involves.push_back({rank, call.node});
  }
  findings.Add(std::move(finding));
}

}  // namespace et
