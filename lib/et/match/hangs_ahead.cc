#include "et/match/hangs_ahead.h"

#include <algorithm>
#include <map>
#include <utility>
#include <vector>

#include "et/match/histories.h"
#include "et/match/noted_hangs.h"

namespace et {
namespace {

// Lets each rank issue its calls for as long as those that it waits for can end.
class Rehearsal {
 public:
  explicit Rehearsal(const Histories& job) : job_(job), ranks_(job.size()) {
    for (int rank = 0; rank < job.size(); ++rank) {
      const std::vector<PastCall>& calls = job[rank].calls;
      const auto count = static_cast<int>(calls.size());
      for (int call = 0; call < count; ++call) {
        ranks_[rank].waits.emplace_back(
            std::max(calls[call].waited_after.value_or(count), call + 1), call);
      }
      std::ranges::sort(ranks_[rank].waits);
    }
    for (bool has_moved = true; std::exchange(has_moved, false);) {
      for (int rank = 0; rank < job.size(); ++rank) has_moved = Advance(rank) || has_moved;
    }
  }

  bool IsBlocked(int rank) const { return ranks_[rank].passed < ranks_[rank].waits.size(); }

  // What the rank's notes would hold after the job had timed out.
  CallHistory AfterTimeOut(int rank) const {
    CallHistory history = job_[rank];
    const State& state = ranks_[rank];
    history.is_closed = true;
    history.calls.resize(state.issued);
    for (PastCall& call : history.calls) call.state = CallState::kUnknown;
    if (IsBlocked(rank)) {
      PastCall& call = history.calls[state.waits[state.passed].second];
      call.state = CallState::kBlocked;
      call.has_failed = true;
    }
    return history;
  }

 private:
  struct State {
    std::vector<std::pair<int, int>> waits;  // How many calls come before each, and its call.
    std::size_t passed = 0;
    int issued = 0;
  };

  bool Advance(int rank) {
    State& state = ranks_[rank];
    const std::pair before(state.issued, state.passed);
    for (; IsBlocked(rank); ++state.passed) {
      const auto [after, call] = state.waits[state.passed];
      state.issued = after;
      if (!CanEnd({rank, &job_[rank].calls[call]})) break;
    }
    return before != std::pair(state.issued, state.passed);
  }

  bool CanEnd(Histories::Call call) {
    const Histories::Exchanges* const sequence = job_.SequenceOf(call);
    if (sequence == nullptr) return !call.past->has_failed;
    const std::vector<Histories::Call>& issued = sequence->by_turn.at(call.past->turn);
    std::size_t& arrived = arrived_[&issued];
    for (; arrived < issued.size(); ++arrived) {
      const Histories::Call other = issued[arrived];
      if (other.past - job_[other.rank].calls.data() >= ranks_[other.rank].issued ||
          job_.KeyOf(other) != job_.KeyOf(issued.front())) {
        return false;
      }
    }
    return issued.size() == sequence->ranks.size() ||
           std::ranges::all_of(sequence->ranks, [&](int member) {
             const auto count = sequence->issued.find(member);
             return (count != sequence->issued.end() && count->second > call.past->turn) ||
                    MayYetIssue(member, call, *sequence);
           });
  }

  // Whether a rank whose history lacks the partner of `call` may have been about to issue it.
  bool MayYetIssue(int rank, Histories::Call call, const Histories::Exchanges& sequence) const {
    const CallHistory& history = job_[rank];
    if (sequence.is_transfer &&
        std::ranges::count(history.signatures, CollectiveKind::kRecvAnySource, &Collective::kind) >
            0) {
      return true;
    }
    if (IsBlocked(rank)) return false;
    if (!history.has_whole_step) return true;
    // The dry run stopped it, but not the caller, which has no steps and ran on.
    if (!job_[call.rank].has_whole_step && !call.past->has_failed) return true;
    // Its steps may end at another point of the job, but then in other code.
    const auto count = sequence.issued.find(rank);
    if (count == sequence.issued.end()) return false;
    const std::vector<Histories::Call>& last = sequence.by_turn.at(count->second - 1);
    const auto own = std::ranges::find(last, rank, &Histories::Call::rank);
    return std::ranges::all_of(last, [&](Histories::Call other) {
      return other.rank != call.rank ||
             (job_.KeyOf(other) == job_.KeyOf(call) && LineOf(other) == LineOf(call) &&
              LineOf(*own) != LineOf(call));
    });
  }

  std::string LineOf(Histories::Call call) const { return AtLocation(job_.LocationOf(call)); }

  const Histories& job_;
  std::vector<State> ranks_;
  std::map<const std::vector<Histories::Call>*, std::size_t> arrived_;
};

}  // namespace

std::optional<Finding> FindHangAhead(std::span<const CallHistory* const> ranks) {
  const Histories job(ranks);
  const Rehearsal rehearsal(job);
  bool hangs = false;
  for (int rank = 0; rank < job.size(); ++rank) hangs = hangs || rehearsal.IsBlocked(rank);
  if (!hangs) return std::nullopt;
  std::vector<CallHistory> timed_out(ranks.size());
  std::vector<const CallHistory*> pointers(ranks.size());
  for (int rank = 0; rank < job.size(); ++rank) {
    pointers[rank] = &(timed_out[rank] = rehearsal.AfterTimeOut(rank));
  }
  std::optional<Finding> finding = FindNotedHang(Histories(pointers));
  if (finding) finding->message = "the job would hang: " + finding->message;
  return finding;
}

}  // namespace et
