#include "et/launch/rank_failure.h"

#include <fmt/format.h>

#include <cstdlib>
#include <cstring>
#include <thread>

#include "et/base/signals.h"

namespace et {
namespace {

void AwaitStall(const Progress& progress, std::chrono::milliseconds timeout) {
  using namespace std::chrono_literals;
  // A wait for other ranks has its own time-out, which names the rank at fault. This longer one is
  // only a backstop.
  const auto longest_wait = (2 * timeout) + 60s;
  for (StallDetector rank; !rank.HasStalled(
           progress.ticks(), progress.waits() ? longest_wait : timeout + progress.grace());) {
    std::this_thread::sleep_for(100ms);
  }
}

}  // namespace

Finding CrashOf(const Progress& rank, std::optional<int> signal) {
  // NOLINTNEXTLINE(concurrency-mt-unsafe)
  const std::string end = signal ? fmt::format("crashed ({})", strsignal(*signal)) : "exited";
  return {.rule = rank.on_crash(),
          .place = rank.place(),
          .message = fmt::format("rank {} {} {}", rank.rank(), end, rank.Whereabouts())};
}

Finding StallOf(const Progress& rank, std::chrono::milliseconds timeout) {
  return {
      .rule = rank.is_importing() ? rank.on_crash() : Rule::kStall,
      .place = rank.place(),
      .message = fmt::format("rank {} stalled {}; the time-out is {:g} s", rank.rank(),
                             rank.Whereabouts(), std::chrono::duration<double>(timeout).count())};
}

void WatchOwnRank(const Progress& progress, std::chrono::milliseconds timeout,
                  const std::function<void(const Finding&)>& report) {
  BeforeDyingOf(kCrashSignals,
                [&progress, report](int signal) { report(CrashOf(progress, signal)); });
  std::thread([&progress, timeout, report] {
    AwaitStall(progress, timeout);
    Finding stall = StallOf(progress, timeout);
    if (progress.waits()) {
      stall.message += ". The rank or store that it waits for does not answer";
    }
    report(stall);
    std::_Exit(1);
  }).detach();
}

}  // namespace et
