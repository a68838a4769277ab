#include "et/launch/supervisor.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <cstring>
#include <filesystem>
#include <thread>
#include <utility>

#include "et/base/parallel.h"
#include "et/base/text.h"
#include "et/launch/child.h"
#include "et/launch/network.h"
#include "et/results/wire.h"

namespace et {
namespace {

using Clock = std::chrono::steady_clock;
using Children = std::vector<std::unique_ptr<Child>>;
using namespace std::chrono_literals;

Result<Children> StartRanks(const LocalRun& run) {
  const Result<Listener> listener = ListenOnLoopback(0);
  if (!listener.ok()) return listener.error();
  Environment environment = ProcessEnvironment();
  if (run.processes > 1) {
    environment.emplace("OMP_NUM_THREADS",
                        std::to_string(std::max(1, UsableCores() / run.processes)));
  }
  Children children;
  for (int rank = 0; rank < run.processes; ++rank) {
    Identity identity{.rank = rank, .world_size = run.processes, .store_port = listener->port};
    if (rank == 0) identity.store_socket = listener->socket.get();
    auto child = Child::Start(run.command, environment, identity, run.body);
    if (!child.ok()) return child.error();
    children.push_back(*std::move(child));
  }
  return children;
}

// Returns when all have ended, one has failed, or none has moved for the time-out. The result is
// the first to fail: those after it only lost their peer.
const Child* Watch(const Children& children, const LocalRun& run) {
  std::uint64_t last_ticks = 0;
  Clock::time_point last_move = Clock::now();
  while (true) {
    std::uint64_t ticks = 0;
    double least_done = 1;
    const Child* failed = nullptr;
    for (const auto& child : children) {
      child->Poll();
      ticks += child->progress().ticks();
      least_done = std::min(least_done, child->progress().share_done());
      const bool has_failed = !child->is_running() && !child->succeeded();
      if (has_failed && (failed == nullptr || child->signal() == SIGKILL)) failed = child.get();
    }
    if (failed != nullptr || std::ranges::none_of(children, &Child::is_running)) return failed;
    if (std::exchange(last_ticks, ticks) != ticks) last_move = Clock::now();
    // Loading LibTorch in many processes can take longer than a short time-out.
    const bool is_starting = std::ranges::any_of(children, [](const auto& child) {
      return child->progress().ticks() == 1 && !child->is_stopped();
    });
    if (Clock::now() - last_move > run.timeout + (is_starting ? 60s : 500ms)) return nullptr;
    if (run.on_progress) run.on_progress(least_done);
    std::this_thread::sleep_for(5ms);
  }
}

std::string Whereabouts(const Progress& progress) {
  const Place place = progress.place();
  return place.node ? fmt::format("in {} (node {})", progress.description(), *place.node)
                    : "while " + progress.description();
}

std::string LastWords(const Child& child) {
  std::string output = child.Output();
  output.erase(std::min(output.find("\nframe #"), output.size()));  // A backtrace of c10's.
  output.erase(output.find_last_not_of(" \n") + 1);
  constexpr std::size_t kShown = 300;
  return output.empty() ? ""
                        : "; it last printed: " +
                              output.substr(output.size() - std::min(output.size(), kShown));
}

// The rank that the others are waiting for: one that was stopped, else one that is not waiting.
std::optional<Finding> FindStall(const Children& children, bool has_failure,
                                 std::chrono::milliseconds timeout) {
  const auto culpability = [](const auto& child) {
    return std::tuple(child->is_running(), child->is_stopped(), !child->progress().waits());
  };
  const Child& stalled = **std::ranges::max_element(children, {}, culpability);
  if (!stalled.is_running()) return std::nullopt;
  // After a failure, a rank that waits is only waiting for the one that failed.
  if (has_failure && !stalled.is_stopped() && stalled.progress().waits()) return std::nullopt;
  const Place place = stalled.progress().place();
  Finding finding{
      .rule = Rule::kStall,
      .place = place,
      .message = fmt::format("rank {} {} {}; the time-out is {:g} s", place.rank.value_or(0),
                             stalled.is_stopped() ? "was stopped" : "stalled",
                             Whereabouts(stalled.progress()),
                             std::chrono::duration<double>(timeout).count())};
  for (const auto& child : children) finding.involves.push_back(child->progress().place());
  return finding;
}

}  // namespace

Result<RunOutcome> CombineResults(std::vector<RankResult> results) {
  RunOutcome outcome{.ranks = std::move(results)};
  outcome.finished = std::ranges::all_of(outcome.ranks, &RankResult::finished);
  for (const RankResult& rank : outcome.ranks) {
    if (rank.error) return *rank.error;
    outcome.findings.Merge(rank.findings);
  }
  return outcome;
}

Result<RunOutcome> RunLocalRanks(const LocalRun& run) {
  Result<Children> children = StartRanks(run);
  if (!children.ok()) return children.error();
  const Child* culprit = Watch(*children, run);
  if (culprit != nullptr && !culprit->signal()) {
    // A rank that lost its peer can exit before the peer's death shows.
    std::this_thread::sleep_for(200ms);
    for (const auto& child : *children) {
      child->Poll();
      if (child->signal()) culprit = child.get();
    }
  }
  const std::optional<Finding> stall = FindStall(*children, culprit != nullptr, run.timeout);
  std::vector<RankResult> results;
  for (const auto& child : *children) {
    child->Kill();
    if (culprit == nullptr && child->succeeded() && child->Results().empty()) {
      culprit = child.get();
    }
    if (auto own = DecodeResults(child->Results()); own.ok()) {
      std::ranges::move(*own, std::back_inserter(results));
    }
  }

  const std::optional<int> signal = culprit != nullptr ? culprit->signal() : std::nullopt;
  const int rank = culprit != nullptr ? culprit->progress().place().rank.value_or(0) : 0;
  if (signal &&
      (*signal == SIGKILL || *signal == SIGTERM || *signal == SIGINT || *signal == SIGHUP)) {
    return MachineError(
        fmt::format("rank {} was killed from outside (signal {}, perhaps for want of memory) {}",
                    rank, *signal, Whereabouts(culprit->progress())));
  }
  if (signal) {
    std::erase_if(results, [](const RankResult& result) { return !result.finished; });
  }
  if (!signal && culprit != nullptr && culprit->Results().empty()) {
    return MachineError(fmt::format("rank {} ({}) exited {}{}", rank, run.command.front(),
                                    Whereabouts(culprit->progress()), LastWords(*culprit)));
  }
  // A rank that gave up on a meeting knows who stayed away, but not where that rank is.
  bool gave_up = false;
  for (RankResult& result : results) {
    if (!stall || !result.error || result.error->fault != Fault::kTrace) continue;
    result.error.reset();
    gave_up = true;
  }
  Result<RunOutcome> outcome = CombineResults(std::move(results));
  if (!outcome.ok()) return outcome;
  outcome->finished = outcome->finished && culprit == nullptr && !stall;
  if (signal) {
    outcome->findings.Add(
        {.rule = Rule::kCrash,
         .place = culprit->progress().place(),
         .message = fmt::format("rank {} crashed ({}) {}{}", rank,
                                strsignal(*signal),  // NOLINT(concurrency-mt-unsafe)
                                Whereabouts(culprit->progress()), LastWords(*culprit))});
  } else if (stall &&
             (culprit == nullptr || gave_up || outcome->findings.Has(Rule::kCollectiveFailed))) {
    outcome->findings.Add(*stall);
  }
  return outcome;
}

std::string SiblingProgram(std::string_view name) {
  std::error_code ignored;
  return std::filesystem::read_symlink("/proc/self/exe", ignored).parent_path() / name;
}

}  // namespace et
