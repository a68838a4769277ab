#pragma once

#include <queue>
#include <set>

#include "et/comm/diagnosis.h"

namespace et {

// Simulates the calls of all ranks together. By default a rank issues its calls in order and blocks
// at its waits, and a call ends once every participant has started it: nothing is buffered. The
// Policy and the virtual functions change these rules.
class Simulator {
 public:
  struct Policy {
    // Whether a call of this kind ends without the other participants.
    bool (*ends_alone)(CollectiveKind) = nullptr;
    // A rank runs one collective or send at a time, and queues the others.
    bool is_one_at_a_time = false;
    // If true, mismatched calls never end. If false, the calls must already be known to match.
    bool compares_calls = false;
  };

  Simulator(const Exchanges& job, Policy policy);
  Simulator(const Simulator&) = delete;
  Simulator& operator=(const Simulator&) = delete;
  virtual ~Simulator() = default;

  // Runs until no rank can make progress. The result has no waits if all ranks finished. The result
  // points into this Simulator, so it must not outlive it.
  Standstill Run();

 protected:
  enum class State : std::uint8_t { kNotIssued, kQueued, kStarted, kEnded };

  // Issues the rank's calls until it blocks. Called again whenever one of the rank's calls ends.
  virtual void Advance(int rank);
  virtual void OnEnd(CallRef /*call*/) {}
  // Called when every rank is blocked or finished. Returns whether it started or ended any call.
  virtual bool BreakStandstill() { return false; }

  void Issue(CallRef call);
  void Start(CallRef call);
  void EndStartedCalls(int exchange);

  State StateOf(CallRef call) const { return ranks_[call.rank].states[call.number]; }
  // Whether all calls in the exchange have started and, with Policy::compares_calls, match.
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
    MinHeap<std::pair<int, int>> waits;  // Each is (calls issued before the wait, awaited call).
    std::set<int> queue;
    std::optional<int> running;
    int issued = 0;
    bool is_due = true;
  };

  void End(CallRef call);

  const Exchanges& job_;
  Policy policy_;
  std::vector<Rank> ranks_;
  std::vector<std::size_t> started_;  // How many calls of each exchange have started.
  MinHeap<int> due_;                  // The ranks that may be able to make progress.
};

// For each rank, an order in which it can run its calls one at a time, assuming that a send ends
// without its receive. This is the order issued, except where calls that are in flight together
// must be swapped. The job must be runnable.
std::vector<std::vector<int>> FindSharedOrder(const Exchanges& job);

}  // namespace et
