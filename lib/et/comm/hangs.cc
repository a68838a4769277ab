#include "et/comm/hangs.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "et/base/text.h"
#include "et/comm/simulator.h"

namespace et {
namespace {

constexpr double kLongWaitS = 8;

// Simulates a dry run's calls. A dry run stops each rank after that rank's own step, so a log may
// lack calls that the rank was about to issue. Waiting for one of those does not count as a hang.
class DryRunSimulator : public Simulator {
 public:
  explicit DryRunSimulator(const Exchanges& job) : Simulator(job, {.compares_calls = true}) {}

 private:
  bool BreakStandstill() override {
    bool has_moved = false;
    for (int rank = 0; rank < job().size(); ++rank) {
      const std::optional<int> number = FirstAwaited(rank);
      if (!number || job().IndexOf({rank, *number}) == Exchanges::kUnplaced) continue;
      const int exchange = job().IndexOf({rank, *number});
      const Sequence& sequence = job().SequenceOf(exchange);
      const auto may_join = [&](std::size_t participant) {
        return MayJoin(sequence.ranks[participant], sequence.calls[participant], {rank, *number});
      };
      if (IsReady(exchange) &&
          std::ranges::all_of(std::views::iota(std::size_t{0}, sequence.ranks.size()), may_join)) {
        EndStartedCalls(exchange);
        has_moved = true;
      }
    }
    return has_moved;
  }

  // Whether `rank`, whose calls in the Sequence are `calls`, matched `call` or may be about to.
  bool MayJoin(int rank, const std::vector<int>& calls, CallRef call) {
    if (!calls.empty() && job().TurnOf({rank, calls.back()}) >= job().TurnOf(call)) return true;
    if (IsTransfer(job().FormOf(call).kind) && job().ReceivesFromAnySource(rank)) return true;
    if (FirstAwaited(rank)) return false;
    if (!HasWholeStep(rank)) return true;
    // `rank` was stopped after its step, while the waiting rank completed no step and kept running.
    if (!HasWholeStep(call.rank) && !job().NoteOf(call)->has_failed) return true;
    if (calls.empty()) return false;
    // The two ranks' steps may end at different points of the job. Assume so if, in their last
    // exchange, the waiting rank issued this same call from this line and `rank` used another line.
    const CallRef last{rank, calls.back()};
    return std::ranges::all_of(job().all()[job().IndexOf(last)].calls, [&](CallRef other) {
      return other.rank != call.rank ||
             (job().KeyOf(other) == job().KeyOf(call) && LineOf(other) == LineOf(call) &&
              LineOf(last) != LineOf(call));
    });
  }

  bool HasWholeStep(int rank) const {
    const std::optional<LogNotes>& notes = job().LogOf(rank).notes;
    return notes && notes->has_whole_step;
  }
  std::string LineOf(CallRef call) const { return AtLocation(job().LocationOf(call)); }
};

// DDP waits in C++, where the recorder does not see it. So a rank that was killed, or that stood
// still and then raised, may have been waiting for any call in flight.
bool MayHaveWaited(const LogNotes& notes) {
  return !notes.is_closed || (notes.idle_s > 0 && !notes.has_whole_step && !notes.has_exited);
}

// Finds where each rank waits: the call that its notes show as blocked, else its first stuck call.
Standstill FindNotedStandstill(const Exchanges& job) {
  Standstill standstill;
  Diagnosis diagnosis(job, standstill);
  for (int rank = 0; rank < job.size(); ++rank) {
    const CallLog& log = job.LogOf(rank);
    for (int call = 0; call < std::ssize(log.collectives); ++call) {
      const CallState state = log.collectives.FormOf(call).state;
      const bool may_wait = state != CallState::kEnded && !standstill.waits.contains(rank) &&
                            log.notes && MayHaveWaited(*log.notes);
      if (state != CallState::kBlocked && !may_wait) continue;
      const auto [absent, rival] = diagnosis.Examine({rank, call});
      if (!absent.empty() || rival) standstill.waits[rank] = call;
      if (state != CallState::kBlocked) continue;
      standstill.waits.try_emplace(rank, call);
      break;
    }
  }
  return standstill;
}

CallState LastState(const CallLog& rank) {
  return rank.collectives.empty() ? CallState::kUnknown : rank.collectives.back().state;
}

bool IsInACall(const CallLog& rank) { return LastState(rank) >= CallState::kInFlight; }

// Explains a hang in the last call of each `waiting` rank. Ignores groups, which may be misguessed.
Finding ExplainLastCalls(std::span<const CallLog> ranks, const std::vector<int>& waiting,
                         std::vector<int> stopped = {}) {
  Standstill standstill{.stopped = std::move(stopped)};
  for (const int rank : waiting) {
    standstill.waits[rank] = static_cast<int>(ranks[rank].collectives.size()) - 1;
  }
  return Diagnosis(Exchanges(ranks, {}), standstill).Explain();
}

// Reports a group whose members are all blocked. One shared collective would have completed, so
// they must be in different collectives, which is possible only if the group was guessed.
void CheckBlockedCalls(std::span<const CallLog> ranks, JobMatch& match) {
  if (std::ranges::count(ranks, CallState::kBlocked, LastState) == 0) return;
  std::vector<int> waiting;
  const Exchanges exchanges(ranks, match);
  for (const Sequence& sequence : exchanges.sequences()) {
    const auto is_blocked = [&](int rank) {
      return LastState(ranks[rank]) == CallState::kBlocked &&
             match.ranks[rank].back().group == sequence.group;
    };
    const auto is_guess = [&](int rank) {
      return ranks[rank].groups.size() > 1 && match.ranks[rank].back().source > Source::kGiven;
    };
    if (!sequence.is_transfer && sequence.ranks.size() > 1 &&
        std::ranges::all_of(sequence.ranks, is_blocked) &&
        std::ranges::any_of(sequence.ranks, is_guess)) {
      waiting.insert(waiting.end(), sequence.ranks.begin(), sequence.ranks.end());
    }
  }
  if (waiting.empty()) return;
  std::ranges::sort(waiting);
  Finding finding = ExplainLastCalls(ranks, waiting);
  const auto issued = [&](int rank) { return ranks[rank].collectives.size(); };
  const std::size_t fewest = issued(std::ranges::min(waiting, {}, issued));
  std::erase_if(waiting, [&](int rank) { return issued(rank) > fewest; });
  finding.message += fmt::format(
      ". The sizes agree, so some rank gave its call another group than its peers; {} stopped "
      "first",
      ListRanks(waiting));
  match.findings.Add(std::move(finding));
  match.is_runnable = false;
}

bool IsWarningOrMissingCall(const Finding& finding) {
  return finding.severity() != Severity::kError || finding.rule == Rule::kMissingCollective ||
         finding.rule == Rule::kNoGroupFits || finding.rule == Rule::kUnmatchedTransfer;
}

// When the ranks' calls do not match, reports the ranks that were in a call as their traces closed.
void ExplainWaitingRanks(std::span<const CallLog> ranks, JobMatch& match) {
  std::vector<int> waiting;
  std::vector<int> stopped;
  for (const CallLog& rank : ranks) (IsInACall(rank) ? waiting : stopped).push_back(rank.rank);
  const bool is_any_blocked = std::ranges::count(ranks, CallState::kBlocked, LastState) > 0;
  if (waiting.empty() || (!is_any_blocked && stopped.size() > 1)) return;
  if (stopped.empty() || !std::ranges::all_of(match.findings, IsWarningOrMissingCall)) {
    return match.findings.Add(ExplainLastCalls(ranks, waiting));
  }
  // A stopped rank with as many calls as every waiting rank has simply finished.
  const auto issued = [&](int rank) { return ranks[rank].collectives.size(); };
  const std::size_t most = issued(std::ranges::max(waiting, {}, issued));
  if (issued(std::ranges::min(stopped, {}, issued)) < most) {
    std::erase_if(stopped, [&](int rank) { return issued(rank) >= most; });
  }
  // The kNoGroupFits finding names only the waiting ranks, so replace it with this diagnosis.
  match.findings = match.findings.Without(Rule::kNoGroupFits);
  match.findings.Prepend(ExplainLastCalls(ranks, waiting, stopped));
}

}  // namespace

std::optional<Finding> FindDeadlock(const Exchanges& job) {
  Simulator simulator(job, {});
  const Standstill standstill = simulator.Run();
  if (standstill.waits.empty()) return std::nullopt;
  return Diagnosis(job, standstill).Explain();
}

std::optional<Finding> FindHangAhead(const Exchanges& job) {
  DryRunSimulator simulator(job);
  const Standstill standstill = simulator.Run();
  if (standstill.waits.empty()) return std::nullopt;
  Diagnosis diagnosis(job, standstill);
  const auto lacks_a_rank = [&](const auto& wait) {
    return !diagnosis.Examine({wait.first, wait.second}).absent.empty();
  };
  if (!diagnosis.FindDisagreement() && std::ranges::none_of(standstill.waits, lacks_a_rank)) {
    return std::nullopt;
  }
  Finding finding = diagnosis.Explain();
  const auto step_of = [&](const auto& wait) {
    const NotedCall* const note = job.NoteOf({wait.first, wait.second});
    return note != nullptr ? note->checked_step : 0;
  };
  const std::int64_t step = std::ranges::min(standstill.waits | std::views::transform(step_of));
  finding.message =
      fmt::format("the job would hang{}: {}",
                  step > 0 ? fmt::format(" after step {}", step - 1) : "", finding.message);
  return finding;
}

std::optional<Finding> FindNotedHang(const Exchanges& job) {
  const Standstill standstill = FindNotedStandstill(job);
  Diagnosis diagnosis(job, standstill);
  const bool are_all_idle = std::ranges::all_of(std::views::iota(0, job.size()), [&](int rank) {
    const std::optional<LogNotes>& notes = job.LogOf(rank).notes;
    return !notes || notes->is_closed || notes->idle_s > 0;
  });
  // A healthy job that is killed also has ranks inside calls. So a call counts as stuck only if it
  // failed with a rank absent, or if it has waited over twice as long as usual and either has
  // reached kLongWaitS or has a rank absent while all ranks are idle.
  const auto is_stuck = [&](const auto& wait) {
    const std::optional<LogNotes>& notes = job.LogOf(wait.first).notes;
    const bool lacks_a_rank = !diagnosis.Examine({wait.first, wait.second}).absent.empty();
    return notes && ((lacks_a_rank && notes->calls[wait.second].has_failed) ||
                     (notes->idle_s > 2 * notes->usual_idle_s &&
                      (notes->idle_s >= kLongWaitS || (lacks_a_rank && are_all_idle))));
  };
  if (!diagnosis.FindDisagreement() && std::ranges::none_of(standstill.waits, is_stuck)) {
    return std::nullopt;
  }
  return diagnosis.Explain();
}

bool IsCertainlyHung(const Exchanges& job) {
  const Standstill standstill = FindNotedStandstill(job);
  const auto is_stuck = [&](const auto& wait) {
    const std::optional<LogNotes>& notes = job.LogOf(wait.first).notes;
    return notes && (notes->calls[wait.second].has_failed || notes->idle_s >= kLongWaitS);
  };
  if (std::ranges::none_of(standstill.waits, is_stuck)) return false;
  Diagnosis diagnosis(job, standstill);
  // DDP's wait fails in C++, so a timeout shows only as a rank that raised after a long wait.
  const auto has_stood_still = [&](int rank, bool has_ended) {
    const std::optional<LogNotes>& notes = job.LogOf(rank).notes;
    return notes && notes->idle_s >= kLongWaitS && notes->is_closed == has_ended &&
           !notes->has_exited;
  };
  const auto has_timed_out = [&](const auto& wait) {
    return has_stood_still(wait.first, /*has_ended=*/true) &&
           std::ranges::any_of(diagnosis.Examine({wait.first, wait.second}).absent, [&](int rank) {
             return has_stood_still(rank, /*has_ended=*/false);
           });
  };
  return diagnosis.FindDisagreement() || std::ranges::any_of(standstill.waits, has_timed_out) ||
         diagnosis.Explain().rule == Rule::kDeadlock;
}

bool EndsAtDifferentCalls(const Exchanges& job) {
  const std::optional<CallRef> odd = Diagnosis(job, FindNotedStandstill(job)).FindDisagreement();
  return odd && std::ranges::any_of(job.all()[job.IndexOf(*odd)].calls, [&](CallRef call) {
           const CallLog& log = job.LogOf(call.rank);
           return call.number + 1 == std::ssize(log.collectives) && log.notes &&
                  !log.notes->has_exited;
         });
}

std::optional<OddRank> FindOddRank(const Exchanges& job) {
  return Diagnosis(job, FindNotedStandstill(job)).FindOddRank();
}

void CheckForHang(std::span<const CallLog> ranks, JobMatch& match) {
  if (std::ranges::none_of(ranks, IsInACall)) return;
  if (match.is_runnable) {
    CheckBlockedCalls(ranks, match);
  } else if (match.findings.Has(Severity::kError)) {
    ExplainWaitingRanks(ranks, match);
  }
}

}  // namespace et
