#pragma once

#include <queue>
#include <set>

#include "et/comm/diagnosis.h"

namespace et {

// Plays a job's calls against each other. By default a rank issues its calls in order and stops at
// its waits, and a call ends once every participant has started it: nothing is buffered. A Policy
// and the virtual functions change that.
class Simulator {
 public:
  struct Policy {
    // Whether a call of this kind ends without the other participants.
    bool (*ends_alone)(CollectiveKind) = nullptr;
    // A rank runs one collective or send at a time, and queues the others.
    bool is_one_at_a_time = false;
    // Calls that disagree never end. Without this, they must be known to agree.
    bool compares_calls = false;
  };

  Simulator(const Exchanges& job, Policy policy);
  Simulator(const Simulator&) = delete;
  Simulator& operator=(const Simulator&) = delete;
  virtual ~Simulator() = default;

  // Goes on until no rank can move. The result has no waits if all of them finished, and refers to
  // this object.
  Standstill Run();

 protected:
  enum class State : std::uint8_t { kNotIssued, kQueued, kStarted, kEnded };

  // Issues all that the rank can. It is called again whenever one of the rank's calls has ended.
  virtual void Advance(int rank);
  virtual void OnEnd(CallRef /*call*/) {}
  // Called when no rank can move. Returns whether it started or ended any call.
  virtual bool BreakStandstill() { return false; }

  void Issue(CallRef call);
  void Start(CallRef call);
  void EndStartedCalls(int exchange);

  State StateOf(CallRef call) const { return ranks_[call.rank].states[call.number]; }
  // Whether all calls that the exchange has were started, and can meet.
  bool IsReady(int exchange) const;
  // The unfinished call that the rank waits for first.
  std::optional<int> FirstAwaited(int rank);
  const std::set<int>& QueueOf(int rank) const { return ranks_[rank].queue; }
  const Exchanges& job() const { return job_; }

 private:
  template <typename T>
  using MinHeap = std::priority_queue<T, std::vector<T>, std::greater<>>;

  struct Rank {
    std::vector<State> states;
    MinHeap<std::pair<int, int>> waits;  // The number of calls before each wait, and its call.
    std::set<int> queue;
    std::optional<int> running;
    int issued = 0;
    bool is_due = true;
  };

  void End(CallRef call);

  const Exchanges& job_;
  Policy policy_;
  std::vector<Rank> ranks_;
  std::vector<std::size_t> started_;  // For each exchange.
  MinHeap<int> due_;
};

// Each rank's calls, in an order in which it can run them one at a time if a send needs no receive
// to end. It is the order issued, except where calls in flight together must change places. The
// job must be runnable.
std::vector<std::vector<int>> FindSharedOrder(const Exchanges& job);

}  // namespace et
