#include "et/chakra/deadlock.h"

#include <fmt/format.h>

#include <algorithm>
#include <optional>
#include <set>
#include <utility>

#include "et/match/sequences.h"

namespace et::chakra {
namespace {

class Simulator {
 public:
  Simulator(std::span<const RankComms> ranks, std::span<const Sequence> sequences,
            std::span<const std::vector<Gate>> gates, bool is_one_at_a_time)
      : ranks_(ranks),
        sequences_(sequences),
        gates_(gates),
        is_one_at_a_time_(is_one_at_a_time),
        states_(ranks.size()) {
    for (int rank = 0; rank < std::ssize(ranks); ++rank) Prepare(rank);
    for (int number = 0; number < std::ssize(sequences); ++number) {
      const Sequence& sequence = sequences[number];
      arrivals_.emplace_back(sequence.calls.front().size());
      for (std::size_t i = 0; i < sequence.ranks.size(); ++i) {
        int turn = 0;
        for (const int call : sequence.calls[i]) {
          states_[sequence.ranks[i]].turns[call] = {number, turn++};
        }
      }
    }
    while (!due_.empty()) Advance(due_.extract(due_.begin()).value());
  }

  // Each rank's first call that has started and cannot end.
  std::optional<Finding> FindStuck() const {
    constexpr std::size_t kShown = 4;
    Finding finding{.rule = Rule::kDeadlock, .message = "the simulator would deadlock"};
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
      const State& state = states_[rank];
      if (state.started.empty()) continue;
      const Collective& call =
          ranks_[rank].collectives[state.running.value_or(*state.started.begin())];
      finding.involves.push_back({rank, call.node});
      if (finding.involves.size() > kShown) continue;
      finding.message +=
          fmt::format("{} rank {} waits in {} (node {})", finding.involves.size() == 1 ? ":" : ";",
                      rank, ToText(call), call.node);
    }
    return finding.involves.empty() ? std::nullopt : std::optional(finding);
  }

  // Whether how long calls take has no say in which one each rank has started.
  bool AreChoicesFixed() const {
    for (int rank = 0; rank < std::ssize(ranks_); ++rank) {
      const State& state = states_[rank];
      const auto after = [&](int call) { return gates_[rank][state.gate_of[call]].after; };
      if (state.running && std::ranges::any_of(state.ready, [&](int call) {
            return after(call) != after(*state.running);
          })) {
        return false;
      }
    }
    return true;
  }

 private:
  struct State {
    std::vector<std::vector<int>> users;  // This and the next are for each gate.
    std::vector<std::size_t> unmet;
    std::vector<int> gate_of;  // This and the next are for each call.
    std::vector<std::pair<int, int>> turns;
    std::vector<int> open;  // Gates that have just become so.
    std::set<int> ready;    // Calls that wait for the one that is running.
    std::set<int> started;
    std::optional<int> running;
  };

  void Prepare(int rank) {
    State& state = states_[rank];
    state.users.resize(gates_[rank].size());
    for (int gate = 0; gate < std::ssize(gates_[rank]); ++gate) {
      const Gate& own = gates_[rank][gate];
      for (const int earlier : own.after) state.users[earlier].push_back(gate);
      state.unmet.push_back(own.after.size());
      if (own.after.empty()) state.open.push_back(gate);
      if (own.call >= 0) state.gate_of.push_back(gate);
    }
    state.turns.resize(state.gate_of.size());
    due_.insert(rank);
  }

  void Pass(int rank, int gate) {
    State& state = states_[rank];
    for (const int user : state.users[gate]) {
      if (--state.unmet[user] == 0) state.open.push_back(user);
    }
    due_.insert(rank);
  }

  void Advance(int rank) {
    State& state = states_[rank];
    while (!state.open.empty()) {
      const int gate = state.open.back();
      state.open.pop_back();
      const int call = gates_[rank][gate].call;
      if (call < 0) {
        Pass(rank, gate);
      } else if (!is_one_at_a_time_ || KindOf(rank, call) == CollectiveKind::kRecv) {
        Start(rank, call);
      } else {
        state.ready.insert(call);
      }
    }
    if (state.running || state.ready.empty()) return;
    Start(rank, state.running.emplace(state.ready.extract(state.ready.begin()).value()));
  }

  CollectiveKind KindOf(int rank, int call) const {
    return ranks_[rank].collectives.FormOf(call).kind;
  }

  // The simulator ends a send, and a broadcast, without the other ranks.
  bool EndsAlone(int rank, int call) const {
    return KindOf(rank, call) == CollectiveKind::kSend ||
           KindOf(rank, call) == CollectiveKind::kBroadcast;
  }

  void Start(int rank, int call) {
    states_[rank].started.insert(call);
    if (EndsAlone(rank, call)) End(rank, call);
    const auto [number, turn] = states_[rank].turns[call];
    const Sequence& sequence = sequences_[number];
    if (++arrivals_[number][turn] < sequence.ranks.size()) return;
    for (std::size_t i = 0; i < sequence.ranks.size(); ++i) {
      End(sequence.ranks[i], sequence.calls[i][turn]);
    }
  }

  void End(int rank, int call) {
    State& state = states_[rank];
    if (state.started.erase(call) == 0) return;
    if (state.running == call) state.running.reset();
    Pass(rank, state.gate_of[call]);
  }

  std::span<const RankComms> ranks_;
  std::span<const Sequence> sequences_;
  std::span<const std::vector<Gate>> gates_;
  bool is_one_at_a_time_;
  std::vector<State> states_;
  std::vector<std::vector<std::size_t>> arrivals_;  // By sequence and turn.
  std::set<int> due_;
};

}  // namespace

void CheckForDeadlock(std::span<const RankComms> ranks, const JobMatch& match,
                      std::span<const std::vector<Gate>> gates, Findings& findings) {
  const std::vector<Sequence> sequences = BuildSequences(ranks, match);
  const Simulator simulator(ranks, sequences, gates, /*is_one_at_a_time=*/true);
  std::optional<Finding> stuck = simulator.FindStuck();
  if (!stuck) return;
  if (!Simulator(ranks, sequences, gates, /*is_one_at_a_time=*/false).FindStuck()) {
    stuck->message +=
        ". It runs one collective or send of a rank at a time, and no dependency orders these";
    stuck->advice = "Chain each rank's collectives and sends in an order that all ranks share.";
    if (!simulator.AreChoicesFixed()) stuck->rule = Rule::kChakraRace;
  }
  findings.Add(*stuck);
}

}  // namespace et::chakra
