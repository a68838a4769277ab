#include "et/comm/inference.h"

#include <unordered_map>

#include "et/base/numbers.h"

namespace et {
namespace {

// How far each rank has got, and which option each issued call took. Every Issue can be undone.
class SearchState {
 public:
  SearchState(const SearchProblem& problem, std::span<const Sequence> sequences)
      : problem_(problem), sequences_(sequences) {
    for (const std::vector<SearchCall>& calls : problem) {
      ranks_.push_back({.blockers = std::vector<int>(calls.size() + 1)});
      unfinished_ += std::ssize(calls);
    }
    for (const Sequence& sequence : sequences) {
      progress_.push_back({.issued = std::vector<std::size_t>(sequence.ranks.size())});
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

  // Whether another rank has already issued the call that the next call at `place` would match.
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
    SequenceState& progress = progress_[place.sequence];
    const std::size_t turn = progress.issued[place.participant]++;
    if (turn == progress.turns.size()) progress.turns.emplace_back();
    ranks_[rank].choices.push_back(option);
    ranks_[rank].turns.push_back(turn);
    hash_ ^= HashOf(rank, call);
    progress.turns[turn].push_back({rank, call, place.participant});
    SetPending(progress.turns[turn].back(), 1);
    if (progress.turns[turn].size() == progress.issued.size()) SetComplete(progress.turns[turn], 1);
  }

  void Undo(int rank) {
    const int call = next_call(rank) - 1;
    const SequencePlace place = PlaceOf(rank, call);
    SequenceState& progress = progress_[place.sequence];
    std::vector<Arrival>& arrivals = progress.turns[--progress.issued[place.participant]];
    if (arrivals.size() == progress.issued.size()) SetComplete(arrivals, -1);
    SetPending(arrivals.back(), -1);
    arrivals.pop_back();
    hash_ ^= HashOf(rank, call);
    ranks_[rank].choices.pop_back();
    ranks_[rank].turns.pop_back();
  }

  // Whether `visit` returns true for any rank that has yet to join the last call of `rank`.
  template <typename Visitor>
  bool AnyRankYetToJoin(int rank, const Visitor& visit) const {
    if (next_call(rank) == 0) return false;
    const int sequence = PlaceOf(rank, next_call(rank) - 1).sequence;
    for (std::size_t participant = 0; participant < sequences_[sequence].ranks.size();
         ++participant) {
      if (progress_[sequence].issued[participant] <= ranks_[rank].turns.back() &&
          visit(sequences_[sequence].ranks[participant])) {
        return true;
      }
    }
    return false;
  }

  // Whether the last call of `rank` can never complete. Detecting this early prunes the search.
  bool CannotComplete(int rank) const {
    return AnyRankYetToJoin(rank, [&](int other) {
      if (next_call(other) == std::ssize(problem_[other])) return true;
      return WaitsAtLastCall(rank) && WaitsAtLastCall(other) &&
             AnyRankYetToJoin(other, [&](int third) { return third == rank; });
    });
  }

  int FirstUnfinished(int rank) const {
    for (int call = 0; call < next_call(rank); ++call) {
      const SequenceState& progress = progress_[PlaceOf(rank, call).sequence];
      if (progress.turns[ranks_[rank].turns[call]].size() < progress.issued.size()) return call;
    }
    return next_call(rank);
  }

 private:
  struct Arrival {
    int rank;
    int call;
    int participant;
  };
  struct SequenceState {
    std::vector<std::size_t> issued;  // By participant.
    std::vector<std::vector<Arrival>> turns;
  };
  struct Rank {
    std::vector<int> choices;  // The option taken by each issued call.
    std::vector<std::size_t> turns;
    std::vector<int> blockers;  // For each call, how many unfinished calls must end first.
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
    const SequenceState& progress = progress_[place.sequence];
    const std::size_t turn = progress.issued[place.participant];
    return turn < progress.turns.size() ? progress.turns[turn] : std::span<const Arrival>();
  }

  // Marks a call as unfinished (+1) or not (-1). Only unfinished calls' options go into the hash,
  // as the rest of the search depends only on those and on how far each rank has got.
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
  std::vector<SequenceState> progress_;
  std::int64_t unfinished_ = 0;
  std::uint64_t hash_ = 0;
};

class Search {
 public:
  Search(SearchProblem& problem, std::span<const Sequence> sequences)
      : problem_(problem), state_(problem, sequences) {}

  // Searches depth-first, on an explicit stack because the depth equals the job's number of calls.
  SearchOutcome Run(std::int64_t budget) && {
    std::optional<bool> solvable = Enter(0);
    while (!path_.empty()) {
      Fork& fork = path_.back();
      if (solvable) {
        state_.Undo(fork.rank);
        if (*solvable) {
          CallOf(fork.rank).options[fork.untried.back()].is_feasible = fork.has_solution = true;
        }
        fork.untried.pop_back();
      }
      // Once the budget is spent, only unwind, which marks the options of solutions found so far.
      if (fork.untried.empty() || budget <= 0) {
        solvable = fork.has_solution;
        if (fork.is_cached) is_solvable_[state_.hash()] = fork.has_solution;
        path_.pop_back();
        continue;
      }
      --budget;
      state_.Issue(fork.rank, fork.untried.back());
      solvable = Enter(fork.rank);
    }
    outcome_.is_exhaustive = budget > 0;
    return std::move(outcome_);
  }

 private:
  struct Fork {
    int rank;
    std::vector<int> untried;  // The option being tried is last.
    bool is_cached;
    bool has_solution = false;
  };

  SearchCall& CallOf(int rank) { return problem_[rank][state_.next_call(rank)]; }

  // Returns whether the current state leads to a solution. If unknown, pushes a Fork to find out.
  std::optional<bool> Enter(int last_mover) {
    if (state_.is_finished()) return Solved();
    const std::optional<int> rank =
        state_.CannotComplete(last_mover) ? std::nullopt : NextMover(last_mover);
    if (!rank) return DeadEnd();
    const std::vector<SearchOption>& options = CallOf(*rank).options;
    Fork fork{.rank = *rank, .is_cached = options.size() > 1};
    if (fork.is_cached) {
      if (const auto known = is_solvable_.find(state_.hash()); known != is_solvable_.end()) {
        return known->second;
      }
    }
    for (const bool joins : {false, true}) {
      for (auto option = static_cast<int>(options.size()); option-- > 0;) {
        if (state_.IsOpen(options[option].place) == joins &&
            state_.Allows(*rank, options[option])) {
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
      if (state_.CanMove(rank)) mover = rank;
      return mover.has_value();
    };
    if (state_.AnyRankYetToJoin(last_mover, take)) return mover;
    const auto ranks = static_cast<int>(problem_.size());
    for (int step = 1; step <= ranks; ++step) {
      if (take((last_mover + step) % ranks)) break;
    }
    return mover;
  }

  bool Solved() {
    for (auto rank = std::ssize(outcome_.solution); rank < std::ssize(problem_); ++rank) {
      outcome_.solution.push_back(state_.choices(static_cast<int>(rank)));
    }
    return true;
  }

  bool DeadEnd() {
    if (!outcome_.solution.empty() || state_.unfinished() >= fewest_unfinished_) return false;
    fewest_unfinished_ = state_.unfinished();
    outcome_.stuck_at.clear();
    for (int rank = 0; rank < std::ssize(problem_); ++rank) {
      outcome_.stuck_at.push_back(state_.FirstUnfinished(rank));
    }
    return false;
  }

  SearchProblem& problem_;
  SearchState state_;
  std::vector<Fork> path_;
  std::unordered_map<std::uint64_t, bool> is_solvable_;
  std::int64_t fewest_unfinished_ = kSaturated;
  SearchOutcome outcome_;
};

}  // namespace

SearchOutcome SearchRendezvous(SearchProblem& problem, std::span<const Sequence> sequences,
                               std::int64_t budget) {
  return Search(problem, sequences).Run(budget);
}

}  // namespace et
