#include "et/comm/simulator.h"

#include <algorithm>

namespace et {
namespace {

class OrderFinder : public Simulator {
 public:
  explicit OrderFinder(const Exchanges& job)
      : Simulator(job, {.ends_alone = [](auto kind) { return kind == CollectiveKind::kSend; },
                        .is_one_at_a_time = true}),
        orders(job.size()) {}

  std::vector<std::vector<int>> orders;

 private:
  void OnEnd(CallRef call) override { orders[call.rank].push_back(call.number); }

  // Starts the earliest exchange that all its members have issued, ahead of other queued calls.
  bool BreakStandstill() override {
    const auto was_issued = [&](CallRef call) { return StateOf(call) != State::kNotIssued; };
    std::optional<std::pair<int, int>> earliest;
    for (int rank = 0; rank < job().size(); ++rank) {
      const auto possible = std::ranges::find_if(QueueOf(rank), [&](int call) {
        const int exchange = job().IndexOf({rank, call});
        return job().SequenceOf(exchange).is_transfer ||
               std::ranges::all_of(job().all()[exchange].calls, was_issued);
      });
      if (possible == QueueOf(rank).end()) continue;
      const std::pair own(*possible, job().IndexOf({rank, *possible}));
      earliest = std::min(earliest.value_or(own), own);
    }
    if (!earliest) return false;
    for (const CallRef call : job().all()[earliest->second].calls) {
      if (StateOf(call) == State::kQueued) Start(call);
    }
    return true;
  }
};

}  // namespace

Simulator::Simulator(const Exchanges& job, Policy policy)
    : job_(job), policy_(policy), started_(job.all().size()) {
  for (int rank = 0; rank < job.size(); ++rank) {
    ranks_.push_back({std::vector(job.LogOf(rank).collectives.size(), State::kNotIssued)});
    due_.push(rank);
  }
}

Standstill Simulator::Run() {
  while (!due_.empty() || BreakStandstill()) {
    if (due_.empty()) continue;
    const int rank = due_.top();
    due_.pop();
    Rank& own = ranks_[rank];
    own.is_due = false;
    Advance(rank);
    if (!own.running && !own.queue.empty()) Start({rank, own.running.emplace(*own.queue.begin())});
  }
  Standstill standstill{
      .has_started = [this](CallRef call) { return StateOf(call) >= State::kStarted; }};
  for (int rank = 0; rank < job_.size(); ++rank) {
    const std::optional<int> running = ranks_[rank].running;
    if (const auto call = running ? running : FirstAwaited(rank)) standstill.waits[rank] = *call;
  }
  return standstill;
}

void Simulator::Advance(int rank) {
  Rank& own = ranks_[rank];
  while (own.issued < std::ssize(own.states) &&
         (!FirstAwaited(rank) || own.waits.top().first > own.issued)) {
    Issue({rank, own.issued++});
  }
}

void Simulator::Issue(CallRef call) {
  Rank& own = ranks_[call.rank];
  const int waited_after = job_.LogOf(call.rank).collectives.WaitedAfter(call.number);
  own.waits.emplace(std::max(waited_after, call.number + 1), call.number);
  const CollectiveKind kind = job_.FormOf(call).kind;
  if (!policy_.is_one_at_a_time || (IsTransfer(kind) && kind != CollectiveKind::kSend)) {
    return Start(call);
  }
  own.states[call.number] = State::kQueued;
  own.queue.insert(call.number);
}

void Simulator::Start(CallRef call) {
  ranks_[call.rank].queue.erase(call.number);
  ranks_[call.rank].states[call.number] = State::kStarted;
  const int exchange = job_.IndexOf(call);
  if (exchange == Exchanges::kUnplaced) {
    const NotedCall* const note = job_.NoteOf(call);
    if (note == nullptr || !note->has_failed) End(call);
    return;
  }
  if (policy_.ends_alone != nullptr && policy_.ends_alone(job_.FormOf(call).kind)) End(call);
  if (++started_[exchange] >= job_.SequenceOf(exchange).ranks.size() && IsReady(exchange)) {
    EndStartedCalls(exchange);
  }
}

bool Simulator::IsReady(int exchange) const {
  const std::vector<CallRef>& calls = job_.all()[exchange].calls;
  const auto agrees = [&](CallRef call) { return job_.KeyOf(call) == job_.KeyOf(calls.front()); };
  return started_[exchange] == calls.size() &&
         (!policy_.compares_calls || std::ranges::all_of(calls, agrees));
}

void Simulator::EndStartedCalls(int exchange) {
  for (const CallRef call : job_.all()[exchange].calls) {
    if (StateOf(call) == State::kStarted) End(call);
  }
}

void Simulator::End(CallRef call) {
  Rank& own = ranks_[call.rank];
  own.states[call.number] = State::kEnded;
  if (own.running == call.number) own.running.reset();
  if (!std::exchange(own.is_due, true)) due_.push(call.rank);
  OnEnd(call);
}

std::optional<int> Simulator::FirstAwaited(int rank) {
  auto& waits = ranks_[rank].waits;
  while (!waits.empty() && StateOf({rank, waits.top().second}) == State::kEnded) waits.pop();
  return waits.empty() ? std::nullopt : std::optional(waits.top().second);
}

std::vector<std::vector<int>> FindSharedOrder(const Exchanges& job) {
  OrderFinder finder(job);
  finder.Run();
  return std::move(finder.orders);
}

}  // namespace et
