#include "et/chakra/order.h"

#include <algorithm>

#include "et/comm/diagnosis.h"
#include "et/comm/simulator.h"

namespace et::chakra {
namespace {

bool EndsAlone(CollectiveKind kind) {
  return kind == CollectiveKind::kSend || kind == CollectiveKind::kBroadcast;
}

// Simulates ASTRA-sim's scheduling: a call is issued once all calls that it depends on have ended.
class DependencySimulator : public Simulator {
 public:
  DependencySimulator(const Exchanges& job, std::span<const std::vector<Gate>> gates,
                      bool is_one_at_a_time)
      : Simulator(job, {EndsAlone, is_one_at_a_time}), gates_(gates), graphs_(gates.size()) {
    for (std::size_t rank = 0; rank < gates.size(); ++rank) {
      Graph& graph = graphs_[rank];
      graph.users.resize(gates[rank].size());
      for (int gate = 0; gate < std::ssize(gates[rank]); ++gate) {
        const Gate& own = gates[rank][gate];
        for (const int earlier : own.after) graph.users[earlier].push_back(gate);
        graph.unmet.push_back(own.after.size());
        if (own.after.empty()) graph.open.push_back(gate);
        if (own.call >= 0) graph.gate_of.push_back(gate);
      }
    }
  }

  // Whether the deadlock is independent of timing. It is if, on each blocked rank, the queued calls
  // have the same dependencies as the running call, so none of them could have become ready first.
  bool AreChoicesFixed(const Standstill& standstill) const {
    return std::ranges::all_of(standstill.waits, [&](const auto& wait) {
      const auto after = [&](int call) {
        return gates_[wait.first][graphs_[wait.first].gate_of[call]].after;
      };
      return std::ranges::all_of(QueueOf(wait.first),
                                 [&](int call) { return after(call) == after(wait.second); });
    });
  }

 private:
  struct Graph {
    std::vector<std::vector<int>> users;  // For each gate, the gates that depend on it.
    std::vector<std::size_t> unmet;       // For each gate, the number of its unmet dependencies.
    std::vector<int> gate_of;             // For each call, the index of its gate.
    std::vector<int> open;                // Gates whose last dependency has just been met.
  };

  void Advance(int rank) override {
    for (std::vector<int>& open = graphs_[rank].open; !open.empty();) {
      const int gate = open.back();
      open.pop_back();
      const int call = gates_[rank][gate].call;
      call < 0 ? Pass(rank, gate) : Issue({rank, call});
    }
  }

  void OnEnd(CallRef call) override { Pass(call.rank, graphs_[call.rank].gate_of[call.number]); }

  void Pass(int rank, int gate) {
    Graph& graph = graphs_[rank];
    for (const int user : graph.users[gate]) {
      if (--graph.unmet[user] == 0) graph.open.push_back(user);
    }
  }

  std::span<const std::vector<Gate>> gates_;
  std::vector<Graph> graphs_;
};

}  // namespace

std::optional<Finding> FindDeadlock(const Exchanges& job,
                                    std::span<const std::vector<Gate>> gates) {
  DependencySimulator simulator(job, gates, /*is_one_at_a_time=*/true);
  const Standstill standstill = simulator.Run();
  if (standstill.waits.empty()) return std::nullopt;
  Finding finding = Diagnosis(job, standstill).Explain();
  finding.message = "the simulator would " + finding.message;
  if (DependencySimulator(job, gates, /*is_one_at_a_time=*/false).Run().waits.empty()) {
    finding.message +=
        ". It runs one collective or send of a rank at a time, and no dependency orders these";
    finding.advice = "Chain each rank's collectives and sends in an order that all ranks share.";
    if (!simulator.AreChoicesFixed(standstill)) finding.rule = Rule::kChakraRace;
  }
  return finding;
}

}  // namespace et::chakra
