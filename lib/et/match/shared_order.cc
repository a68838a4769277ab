#include "et/match/shared_order.h"

#include <algorithm>
#include <set>
#include <utility>

namespace et {
namespace {

class OrderFinder {
 public:
  OrderFinder(std::span<const RankComms> ranks, std::span<const Sequence> sequences)
      : ranks_(ranks), states_(ranks.size()), orders_(ranks.size()) {
    for (int rank = 0; rank < std::ssize(ranks); ++rank) {
      states_[rank].exchanges.resize(ranks[rank].collectives.size());
      states_[rank].blockers.resize(ranks[rank].collectives.size() + 1);
      due_.push_back(rank);
    }
    for (const Sequence& sequence : sequences) {
      for (std::size_t turn = 0; turn < sequence.calls.front().size(); ++turn) {
        for (std::size_t i = 0; i < sequence.ranks.size(); ++i) {
          states_[sequence.ranks[i]].exchanges[sequence.calls[i][turn]] = exchanges_.size();
        }
        exchanges_.push_back({&sequence, turn});
      }
    }
  }

  std::vector<std::vector<int>> Run() && {
    while (!due_.empty() || !possible_.empty()) {
      if (due_.empty()) {
        Place(possible_.begin()->second);
        continue;
      }
      const int rank = due_.back();
      due_.pop_back();
      Advance(rank);
    }
    return std::move(orders_);
  }

 private:
  // A transfer takes a place only with its sender.
  struct Exchange {
    const Sequence* sequence = nullptr;
    std::size_t turn = 0;
    std::size_t issued = 0;
    std::size_t first_in_line = 0;
    bool is_placed = false;

    std::size_t size() const { return sequence->is_transfer ? 1 : sequence->ranks.size(); }
    int first_call() const { return sequence->calls.front()[turn]; }
  };
  struct State {
    std::vector<std::size_t> exchanges;  // For each call.
    std::vector<int> blockers;           // How many calls are waited for before each.
    std::set<int> line;                  // Issued, and not yet placed.
    int issued = 0;
    int announced = -1;  // The first in line, when that was last counted.
  };

  int& BlockersOf(int rank, int call) {
    const CallList& calls = ranks_[rank].collectives;
    return states_[rank]
        .blockers[std::clamp(calls.WaitedAfter(call), call + 1, static_cast<int>(calls.size()))];
  }

  void Advance(int rank) {
    State& state = states_[rank];
    while (state.issued < std::ssize(state.exchanges) && state.blockers[state.issued] == 0) {
      const int call = state.issued++;
      Exchange& exchange = exchanges_[state.exchanges[call]];
      if (!exchange.is_placed) ++BlockersOf(rank, call);
      const CollectiveKind kind = ranks_[rank].collectives.FormOf(call).kind;
      if (IsTransfer(kind) && kind != CollectiveKind::kSend) {
        orders_[rank].push_back(call);
        continue;
      }
      state.line.insert(call);
      if (++exchange.issued == exchange.size()) {
        possible_.emplace(exchange.first_call(), state.exchanges[call]);
      }
    }
    if (state.line.empty() || state.announced == *state.line.begin()) return;
    state.announced = *state.line.begin();
    const std::size_t first = state.exchanges[state.announced];
    if (++exchanges_[first].first_in_line == exchanges_[first].size()) Place(first);
  }

  void Place(std::size_t number) {
    Exchange& exchange = exchanges_[number];
    exchange.is_placed = true;
    possible_.erase({exchange.first_call(), number});
    for (std::size_t i = 0; i < exchange.sequence->ranks.size(); ++i) {
      const int rank = exchange.sequence->ranks[i];
      const int call = exchange.sequence->calls[i][exchange.turn];
      if (states_[rank].line.erase(call) > 0) orders_[rank].push_back(call);
      if (call < states_[rank].issued) --BlockersOf(rank, call);
      due_.push_back(rank);
    }
  }

  std::span<const RankComms> ranks_;
  std::vector<State> states_;
  std::vector<Exchange> exchanges_;
  std::set<std::pair<int, std::size_t>> possible_;  // Issued by all, the earliest first.
  std::vector<int> due_;
  std::vector<std::vector<int>> orders_;
};

}  // namespace

std::vector<std::vector<int>> FindSharedOrder(std::span<const RankComms> ranks,
                                              std::span<const Sequence> sequences) {
  return OrderFinder(ranks, sequences).Run();
}

}  // namespace et
