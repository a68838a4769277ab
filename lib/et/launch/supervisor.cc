#include "et/launch/supervisor.h"

#include <fmt/format.h>

#include <algorithm>
#include <csignal>
#include <filesystem>
#include <thread>
#include <utility>

#include "et/base/numbers.h"
#include "et/base/parallel.h"
#include "et/base/signals.h"
#include "et/base/text.h"
#include "et/launch/child.h"
#include "et/launch/network.h"
#include "et/launch/rank_failure.h"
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

// Recorded shapes predict the memory, but an operator's other arguments can ask for any amount.
std::optional<Finding> FindOverdraft(const Children& children, std::int64_t allowed) {
  std::vector<std::int64_t> held;
  for (const auto& child : children) held.push_back(child->HeldBytes());
  if (Sum(held) <= allowed) return std::nullopt;
  const auto most = std::ranges::max_element(held);
  const Progress& rank = children[most - held.begin()]->progress();
  return Finding{
      .rule = Rule::kTooLittleMemory,
      .place = rank.place(),
      .message = fmt::format(
          "the replay was stopped at the {} of memory that is available; rank {} held {} {}",
          FormatBytes(allowed), rank.rank(), FormatBytes(*most), rank.Whereabouts())};
}

struct Watched {
  const Child* failed = nullptr;  // The first to fail: those after it only lost their peer.
  std::optional<Finding> overdraft;
};

// Returns when all have ended, one has failed, they take too much memory, or none has moved for
// the time-out.
Watched Watch(const Children& children, const LocalRun& run) {
  std::uint64_t last_ticks = 0;
  Clock::time_point last_move = Clock::now();
  for (std::uint64_t round = 1;; ++round) {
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
    if (failed != nullptr || std::ranges::none_of(children, &Child::is_running)) {
      return {failed};
    }
    // Not in every round, since this shares the cores with the passes being timed.
    if (round % 8 == 0) {
      if (auto overdraft = FindOverdraft(children, run.memory)) {
        return {.overdraft = std::move(overdraft)};
      }
    }
    if (std::exchange(last_ticks, ticks) != ticks) last_move = Clock::now();
    // Loading LibTorch in many processes can take longer than a short time-out.
    const bool is_starting = std::ranges::any_of(children, [](const auto& child) {
      return child->progress().ticks() == 1 && !child->is_stopped();
    });
    if (Clock::now() - last_move > run.timeout + (is_starting ? 60s : 500ms)) return {};
    if (run.on_progress) run.on_progress(least_done);
    std::this_thread::sleep_for(5ms);
  }
}

// A rank that lost its peer can exit before the peer's death shows.
const Child* FindCulprit(const Children& children, const Child* failed) {
  if (failed == nullptr || failed->signal()) return failed;
  std::this_thread::sleep_for(200ms);
  for (const auto& child : children) {
    child->Poll();
    if (child->signal()) failed = child.get();
  }
  return failed;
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
  Finding finding = StallOf(stalled.progress(), stalled.is_stopped(), timeout);
  for (const auto& child : children) finding.involves.push_back(child->progress().place());
  return finding;
}

// The machine's fault, if `culprit` neither crashed nor said what went wrong.
Status CheckEnding(const Child& culprit, const LocalRun& run) {
  const Progress& rank = culprit.progress();
  const std::optional<int> signal = culprit.signal();
  if (signal && !IsCrash(*signal)) {
    return MachineError(
        fmt::format("rank {} was killed from outside (signal {}{}) {}", rank.rank(), *signal,
                    *signal == SIGKILL ? ", perhaps for want of memory" : "", rank.Whereabouts()));
  }
  if (signal || !culprit.Results().empty()) return Ok();
  return MachineError(fmt::format("rank {} ({}) exited {}{}", rank.rank(), run.command.front(),
                                  rank.Whereabouts(), LastWords(culprit)));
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
  const Watched watched = Watch(*children, run);
  if (watched.overdraft) {
    RunOutcome stopped;
    stopped.findings.Add(*watched.overdraft);
    return stopped;
  }
  const Child* culprit = FindCulprit(*children, watched.failed);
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

  if (const Status ending = culprit != nullptr ? CheckEnding(*culprit, run) : Ok(); !ending.ok()) {
    return ending.error();
  }
  const std::optional<int> crash = culprit != nullptr ? culprit->signal() : std::nullopt;
  if (crash) {
    std::erase_if(results, [](const RankResult& result) { return !result.finished; });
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
  if (crash) {
    Finding finding = CrashOf(culprit->progress(), *crash);
    finding.message += LastWords(*culprit);
    outcome->findings.Add(std::move(finding));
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
