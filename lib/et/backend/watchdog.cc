#include "et/backend/watchdog.h"

#include <fmt/format.h>
#include <pthread.h>

#include <atomic>
#include <future>
#include <thread>
#include <utility>

#include "et/base/text.h"
#include "et/launch/rank_failure.h"

namespace et {

using namespace std::chrono_literals;

// The state shared with the watchdog's threads. They are detached rather than joined, since a call
// to a stopped store never returns.
struct Watchdog::State {
  static constexpr auto kPollPeriod = 250ms;
  static constexpr auto kAnswerTime = 2s;

  Error StoreIsGone() const {
    return MachineError(fmt::format("{}, which serves the store, has died or stopped",
                                    identity.store_is_hosted ? identity.launcher : "rank 0"));
  }

  Error AskEveryRank() const {
    const std::string where = progress->Whereabouts();
    store->set("alarm", std::string("raised"));
    store->set(fmt::format("answer/{}", identity.rank), progress->waits() ? "" : where);
    std::this_thread::sleep_for(kAnswerTime);
    std::vector<int> silent;
    std::string busy;
    for (int rank = 0; rank < identity.world_size; ++rank) {
      const std::string key = fmt::format("answer/{}", rank);
      if (!store->check({key})) {
        silent.push_back(rank);
      } else if (const std::string answer = store->get_to_str(key);
                 busy.empty() && !answer.empty()) {
        busy = fmt::format("rank {} is late, still {}", rank, answer);
      }
    }
    if (identity.rank == 0) {
      std::this_thread::sleep_for(2 * kPollPeriod);  // Keep the store up while others read it.
    }
    const std::string own = fmt::format("; rank {} was {}", identity.rank, where);
    if (silent.empty()) return TraceError((busy.empty() ? "every rank is waiting" : busy) + own);
    // A rank that crashes reports that itself, so a silent rank was killed or stopped from outside.
    return MachineError(fmt::format("{} {} died or stopped{}", ListRanks(silent),
                                    silent.size() == 1 ? "has" : "have", own));
  }

  void Run() {
    pthread_setname_np(pthread_self(), "et_watchdog");
    Error found = StoreIsGone();
    try {
      while (!is_over && !is_raised && !store->check({"alarm"})) {
        ++polls;
        std::this_thread::sleep_for(kPollPeriod);
      }
      if (!is_over) found = AskEveryRank();
    } catch (const std::exception&) {
      std::this_thread::sleep_for(kAnswerTime);  // The run may just be ending.
    }
    is_concluded = true;
    conclusion.set_value(found);
    if (!is_over && !is_raised) on_alarm(found);
  }

  // Calls `on_alarm` if Run stops polling. This needs its own thread, because a stopped store
  // server blocks its clients forever, both in Run and on the rank's main thread.
  void WatchTheStore(std::chrono::milliseconds timeout) const {
    for (StallDetector server; !is_over && !is_raised && !is_concluded;) {
      if (server.HasStalled(polls, timeout + (2 * kAnswerTime))) {
        return on_alarm(StoreIsGone());
      }
      std::this_thread::sleep_for(kPollPeriod);
    }
  }

  c10::intrusive_ptr<c10d::Store> store;
  Identity identity;
  const Progress* progress = nullptr;
  std::function<void(const Error&)> on_alarm;
  std::atomic<bool> is_raised = false;
  std::atomic<bool> is_over = false;
  std::atomic<bool> is_concluded = false;
  std::atomic<std::uint64_t> polls = 0;
  std::promise<Error> conclusion;
};

Watchdog::Watchdog(const Rendezvous& rendezvous, const Progress& progress,
                   std::function<void(const Error&)> on_alarm)
    : state_(std::make_shared<State>(rendezvous.store()->clone(), rendezvous.identity(), &progress,
                                     std::move(on_alarm))) {
  std::thread([state = state_] { state->Run(); }).detach();
  std::thread([state = state_, timeout = rendezvous.timeout()] {
    state->WatchTheStore(timeout);
  }).detach();
}

Watchdog::~Watchdog() { state_->is_over = true; }

Error Watchdog::Raise() {
  state_->is_raised = true;
  std::future<Error> conclusion = state_->conclusion.get_future();
  const bool is_ready = conclusion.wait_for(2 * State::kAnswerTime) == std::future_status::ready;
  return is_ready ? conclusion.get() : state_->StoreIsGone();
}

}  // namespace et
