#include "et/comm/rendezvous_search.h"

#include <algorithm>
#include <optional>
#include <unordered_map>

#include "et/base/numbers.h"

namespace et {
namespace {

// The ranks part-way through their calls. Every move can be undone.
class Board {
 public:
  Board(const SearchProblem& problem, std::span<const Sequence> sequences)
      : problem_(problem), sequences_(sequences) {
    for (const std::vector<SearchCall>& calls : problem) {
      ranks_.push_back({.blockers = std::vector<int>(calls.size() + 1)});
      unfinished_ += std::ssize(calls);
    }
    for (const Sequence& sequence : sequences) {
      traffic_.push_back({.issued = std::vector<std::size_t>(sequence.ranks.size())});
    }
  }

  bool is_finished() const { return unfinished_ == 0; }
  std::int64_t unfinished() const { return unfinished_; }
  std::uint64_t hash() const { return hash_; }
  const std::vector<int>& choices(int rank) const { return ranks_[rank].choices; }
  int next_call(int rank) const { return static_cast<int>(ranks_[rank].choices.size()); }

  bool CanMove(int rank) const {
    return next_call(rank) < std::ssize(problem_[rank]) &&
           ranks_[rank].blockers[next_call(rank)] == 0;
  }

  // Whether other ranks have already issued the exchange that `place` would join.
  bool IsOpen(SequencePlace place) const { return !Arrivals(place).empty(); }

  bool Allows(int rank, const SearchOption& option) const {
    const SearchCall& call = problem_[rank][next_call(rank)];
    const auto size = static_cast<int>(sequences_[option.place.sequence].ranks.size());
    const std::span<const Arrival> arrivals = Arrivals(option.place);
    if (!arrivals.empty() && CallOf(arrivals.front()).key != call.key) return false;
    return !IsAllToAll(call.collective->kind) ||
           std::ranges::all_of(arrivals, [&](const Arrival& other) {
             const Collective& theirs = *CallOf(other).collective;
             return AllToAllSent(*call.collective, size, other.participant) ==
                        AllToAllReceived(theirs, size, option.place.participant) &&
                    AllToAllSent(theirs, size, option.place.participant) ==
                        AllToAllReceived(*call.collective, size, other.participant);
           });
  }

  void Issue(int rank, int option) {
    const int call = next_call(rank);
    const SequencePlace place = problem_[rank][call].options[option].place;
    Traffic& traffic = traffic_[place.sequence];
    const std::size_t turn = traffic.issued[place.participant]++;
    if (turn == traffic.turns.size()) traffic.turns.emplace_back();
    ranks_[rank].choices.push_back(option);
    ranks_[rank].turns.push_back(turn);
    hash_ ^= HashOf(rank, call);
    traffic.turns[turn].push_back({rank, call, place.participant});
    SetPending(traffic.turns[turn].back(), 1);
    if (traffic.turns[turn].size() == traffic.issued.size()) SetComplete(traffic.turns[turn], 1);
  }

  void Undo(int rank) {
    const int call = next_call(rank) - 1;
    const SequencePlace place = PlaceOf(rank, call);
    Traffic& traffic = traffic_[place.sequence];
    std::vector<Arrival>& arrivals = traffic.turns[--traffic.issued[place.participant]];
    if (arrivals.size() == traffic.issued.size()) SetComplete(arrivals, -1);
    SetPending(arrivals.back(), -1);
    arrivals.pop_back();
    hash_ ^= HashOf(rank, call);
    ranks_[rank].choices.pop_back();
    ranks_[rank].turns.pop_back();
  }

  // Calls `visit` with the ranks that have yet to join the last call of `rank`, until it says yes.
  template <typename Visitor>
  bool AnyLatecomer(int rank, const Visitor& visit) const {
    if (next_call(rank) == 0) return false;
    const int sequence = PlaceOf(rank, next_call(rank) - 1).sequence;
    for (std::size_t participant = 0; participant < sequences_[sequence].ranks.size();
         ++participant) {
      if (traffic_[sequence].issued[participant] <= ranks_[rank].turns.back() &&
          visit(sequences_[sequence].ranks[participant])) {
        return true;
      }
    }
    return false;
  }

  // Whether the last call of `rank` can never complete. Seeing that at once saves trying all that
  // the other ranks could still do.
  bool IsDoomed(int rank) const {
    return AnyLatecomer(rank, [&](int other) {
      if (next_call(other) == std::ssize(problem_[other])) return true;
      return WaitsAtLastCall(rank) && WaitsAtLastCall(other) &&
             AnyLatecomer(other, [&](int third) { return third == rank; });
    });
  }

  int FirstUnfinished(int rank) const {
    for (int call = 0; call < next_call(rank); ++call) {
      const Traffic& traffic = traffic_[PlaceOf(rank, call).sequence];
      if (traffic.turns[ranks_[rank].turns[call]].size() < traffic.issued.size()) return call;
    }
    return next_call(rank);
  }

 private:
  struct Arrival {
    int rank;
    int call;
    int participant;
  };
  struct Traffic {
    std::vector<std::size_t> issued;  // By participant.
    std::vector<std::vector<Arrival>> turns;
  };
  struct Rank {
    std::vector<int> choices;  // For each call issued.
    std::vector<std::size_t> turns;
    std::vector<int> blockers;  // How many unfinished calls are waited for before each call.
  };

  const SearchCall& CallOf(const Arrival& arrival) const {
    return problem_[arrival.rank][arrival.call];
  }
  SequencePlace PlaceOf(int rank, int call) const {
    return problem_[rank][call].options[ranks_[rank].choices[call]].place;
  }

  bool WaitsAtLastCall(int rank) const {
    return next_call(rank) > 0 && problem_[rank][next_call(rank) - 1].wait_point == next_call(rank);
  }

  std::span<const Arrival> Arrivals(SequencePlace place) const {
    const Traffic& traffic = traffic_[place.sequence];
    const std::size_t turn = traffic.issued[place.participant];
    return turn < traffic.turns.size() ? traffic.turns[turn] : std::span<const Arrival>();
  }

  // What lies ahead depends on how far each rank is and on where its unfinished calls went, but
  // not on where its finished ones did. So only those go into the hash.
  void SetPending(const Arrival& arrival, int change) {
    ranks_[arrival.rank].blockers[CallOf(arrival).wait_point] += change;
    hash_ ^= HashOf(arrival.rank, arrival.call, ranks_[arrival.rank].choices[arrival.call]);
  }

  void SetComplete(const std::vector<Arrival>& arrivals, int change) {
    for (const Arrival& arrival : arrivals) SetPending(arrival, -change);
    unfinished_ -= change * std::ssize(arrivals);
  }

  const SearchProblem& problem_;
  std::span<const Sequence> sequences_;
  std::vector<Rank> ranks_;
  std::vector<Traffic> traffic_;
  std::int64_t unfinished_ = 0;
  std::uint64_t hash_ = 0;
};

class Search {
 public:
  Search(SearchProblem& problem, std::span<const Sequence> sequences)
      : problem_(problem), board_(problem, sequences) {}

  // A depth-first search with a stack of its own, since it goes as deep as the job has calls.
  SearchOutcome Run(std::int64_t budget) && {
    std::optional<bool> verdict = Enter(0);
    while (!path_.empty()) {
      Fork& fork = path_.back();
      if (verdict) {
        board_.Undo(fork.rank);
        if (*verdict) {
          CallOf(fork.rank).options[fork.untried.back()].is_feasible = fork.has_solution = true;
        }
        fork.untried.pop_back();
      }
      // Out of budget, it only unwinds, which marks the solutions found so far.
      if (fork.untried.empty() || budget <= 0) {
        verdict = fork.has_solution;
        if (fork.is_remembered) verdicts_[board_.hash()] = fork.has_solution;
        path_.pop_back();
        continue;
      }
      --budget;
      board_.Issue(fork.rank, fork.untried.back());
      verdict = Enter(fork.rank);
    }
    outcome_.is_exhaustive = budget > 0;
    return std::move(outcome_);
  }

 private:
  struct Fork {
    int rank;
    std::vector<int> untried;  // The option being tried is last.
    bool is_remembered;
    bool has_solution = false;
  };

  SearchCall& CallOf(int rank) { return problem_[rank][board_.next_call(rank)]; }

  // Whether the present state leads to a solution, or empty after pushing a fork to find out.
  std::optional<bool> Enter(int last_mover) {
    if (board_.is_finished()) return Solved();
    const std::optional<int> rank =
        board_.IsDoomed(last_mover) ? std::nullopt : NextMover(last_mover);
    if (!rank) return DeadEnd();
    const std::vector<SearchOption>& options = CallOf(*rank).options;
    Fork fork{.rank = *rank, .is_remembered = options.size() > 1};
    if (fork.is_remembered) {
      if (const auto known = verdicts_.find(board_.hash()); known != verdicts_.end()) {
        return known->second;
      }
    }
    for (const bool joins : {false, true}) {
      for (auto option = static_cast<int>(options.size()); option-- > 0;) {
        if (board_.IsOpen(options[option].place) == joins &&
            board_.Allows(*rank, options[option])) {
          fork.untried.push_back(option);
        }
      }
    }
    if (fork.untried.empty()) return DeadEnd();
    path_.push_back(std::move(fork));
    return std::nullopt;
  }

  std::optional<int> NextMover(int last_mover) const {
    std::optional<int> mover;
    const auto take = [&](int rank) {
      if (board_.CanMove(rank)) mover = rank;
      return mover.has_value();
    };
    if (board_.AnyLatecomer(last_mover, take)) return mover;
    const auto ranks = static_cast<int>(problem_.size());
    for (int step = 1; step <= ranks; ++step) {
      if (take((last_mover + step) % ranks)) break;
    }
    return mover;
  }

  bool Solved() {
    for (auto rank = std::ssize(outcome_.solution); rank < std::ssize(problem_); ++rank) {
      outcome_.solution.push_back(board_.choices(static_cast<int>(rank)));
    }
    return true;
  }

  bool DeadEnd() {
    if (!outcome_.solution.empty() || board_.unfinished() >= fewest_unfinished_) return false;
    fewest_unfinished_ = board_.unfinished();
    outcome_.stuck_at.clear();
    for (int rank = 0; rank < std::ssize(problem_); ++rank) {
      outcome_.stuck_at.push_back(board_.FirstUnfinished(rank));
    }
    return false;
  }

  SearchProblem& problem_;
  Board board_;
  std::vector<Fork> path_;
  std::unordered_map<std::uint64_t, bool> verdicts_;
  std::int64_t fewest_unfinished_ = kSaturated;
  SearchOutcome outcome_;
};

}  // namespace

SearchOutcome SearchRendezvous(SearchProblem& problem, std::span<const Sequence> sequences,
                               std::int64_t budget) {
  return Search(problem, sequences).Run(budget);
}

}  // namespace et
