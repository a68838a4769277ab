#include "et/comm/hangs.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>

#include "et/comm/simulator.h"

namespace et {
namespace {

// A dry run stops each rank after its own step, so a log may lack calls that its rank was about
// to issue.
class Rehearsal : public Simulator {
 public:
  explicit Rehearsal(const Exchanges& job) : Simulator(job, {.compares_calls = true}) {}

 private:
  bool BreakStandstill() override {
    bool has_moved = false;
    for (int rank = 0; rank < job().size(); ++rank) {
      const std::optional<int> number = FirstAwaited(rank);
      if (!number || job().IndexOf({rank, *number}) == Exchanges::kUnplaced) continue;
      const int exchange = job().IndexOf({rank, *number});
      const Sequence& sequence = job().SequenceOf(exchange);
      const auto comes = [&](std::size_t participant) {
        return MayJoin(sequence.ranks[participant], sequence.calls[participant], {rank, *number});
      };
      if (IsReady(exchange) &&
          std::ranges::all_of(std::views::iota(std::size_t{0}, sequence.ranks.size()), comes)) {
        EndStartedCalls(exchange);
        has_moved = true;
      }
    }
    return has_moved;
  }

  // Whether `rank`, which has `calls` in the sequence, has joined `call` or may have been about to.
  bool MayJoin(int rank, const std::vector<int>& calls, CallRef call) {
    const Exchange* const last =
        calls.empty() ? nullptr : &job().all()[job().IndexOf({rank, calls.back()})];
    if (last != nullptr && last->turn >= job().all()[job().IndexOf(call)].turn) return true;
    if (IsTransfer(job().FormOf(call).kind) &&
        std::ranges::count(job().LogOf(rank).collectives.forms(), CollectiveKind::kRecvAnySource,
                           &Collective::kind) > 0) {
      return true;
    }
    if (FirstAwaited(rank)) return false;
    if (!HasWholeStep(rank)) return true;
    // The dry run stopped it, but not the caller, which has no steps and ran on.
    if (!HasWholeStep(call.rank) && !job().NoteOf(call)->has_failed) return true;
    // Its step may end at another point of the job, but then its last call is on another line.
    return last != nullptr && std::ranges::all_of(last->calls, [&](CallRef other) {
             return other.rank != call.rank ||
                    (job().KeyOf(other) == job().KeyOf(call) && LineOf(other) == LineOf(call) &&
                     LineOf({rank, calls.back()}) != LineOf(call));
           });
  }

  bool HasWholeStep(int rank) const {
    const std::optional<LogNotes>& notes = job().LogOf(rank).notes;
    return notes && notes->has_whole_step;
  }
  std::string LineOf(CallRef call) const { return AtLocation(job().LocationOf(call)); }
};

// For each rank, the call that its notes show it waiting in, else its first that cannot end.
Standstill FindNotedStandstill(const Exchanges& job) {
  Standstill standstill;
  Diagnosis diagnosis(job, standstill);
  for (int rank = 0; rank < job.size(); ++rank) {
    const CallLog& log = job.LogOf(rank);
    for (int call = 0; call < std::ssize(log.collectives); ++call) {
      const CallState state = log.collectives.FormOf(call).state;
      // A rank that closed its notes with a call in flight has simply gone on.
      const bool may_wait = state != CallState::kEnded && !standstill.waits.contains(rank) &&
                            log.notes && !log.notes->is_closed;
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

// The groups of these calls are not to be trusted, so the diagnosis gets none.
Finding ExplainLastCalls(std::span<const CallLog> ranks, const std::vector<int>& waiting,
                         std::vector<int> stopped = {}) {
  Standstill standstill{.stopped = std::move(stopped)};
  for (const int rank : waiting) {
    standstill.waits[rank] = static_cast<int>(ranks[rank].collectives.size()) - 1;
  }
  return Diagnosis(Exchanges(ranks, {}), standstill).Explain();
}

// A call that all its members were blocked in would have ended, so they were not in the same one.
// That is possible only where the group is a guess.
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

bool IsAboutAnAbsence(const Finding& finding) {
  return finding.severity() != Severity::kError || finding.rule == Rule::kMissingCollective ||
         finding.rule == Rule::kNoGroupFits || finding.rule == Rule::kUnmatchedTransfer;
}

// The ranks disagree, and some were waiting when their files were closed.
void ExplainDisagreement(std::span<const CallLog> ranks, JobMatch& match) {
  std::vector<int> waiting;
  std::vector<int> stopped;
  for (const CallLog& rank : ranks) {
    (LastState(rank) >= CallState::kInFlight ? waiting : stopped).push_back(rank.rank);
  }
  const bool is_any_blocked = std::ranges::count(ranks, CallState::kBlocked, LastState) > 0;
  if (waiting.empty() || (!is_any_blocked && stopped.size() > 1)) return;
  if (stopped.empty() || !std::ranges::all_of(match.findings, IsAboutAnAbsence)) {
    return match.findings.Add(ExplainLastCalls(ranks, waiting));
  }
  // Those that have issued as much as any waiting rank have just finished.
  const auto issued = [&](int rank) { return ranks[rank].collectives.size(); };
  const std::size_t most = issued(std::ranges::max(waiting, {}, issued));
  if (issued(std::ranges::min(stopped, {}, issued)) < most) {
    std::erase_if(stopped, [&](int rank) { return issued(rank) >= most; });
  }
  // The search for groups could only name the ranks that wait.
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
  Rehearsal rehearsal(job);
  const Standstill standstill = rehearsal.Run();
  if (standstill.waits.empty()) return std::nullopt;
  Diagnosis diagnosis(job, standstill);
  const auto lacks_a_rank = [&](const auto& wait) {
    return !diagnosis.Examine({wait.first, wait.second}).absent.empty();
  };
  if (!diagnosis.FindDisagreement() && std::ranges::none_of(standstill.waits, lacks_a_rank)) {
    return std::nullopt;
  }
  Finding finding = diagnosis.Explain();
  finding.message = "the job would hang: " + finding.message;
  return finding;
}

std::optional<Finding> FindNotedHang(const Exchanges& job) {
  constexpr double kLongS = 8;
  const Standstill standstill = FindNotedStandstill(job);
  Diagnosis diagnosis(job, standstill);
  const bool are_all_idle = std::ranges::all_of(std::views::iota(0, job.size()), [&](int rank) {
    const std::optional<LogNotes>& notes = job.LogOf(rank).notes;
    return !notes || notes->is_closed || notes->idle_s > 0;
  });
  // A healthy job that is killed has ranks in the middle of calls too. So the wait must have
  // failed, or be longer than earlier ones and either long or shared by the whole job.
  const auto stands_still = [&](const auto& wait) {
    const std::optional<LogNotes>& notes = job.LogOf(wait.first).notes;
    const bool lacks_a_rank = !diagnosis.Examine({wait.first, wait.second}).absent.empty();
    return notes && ((lacks_a_rank && notes->calls[wait.second].has_failed) ||
                     (notes->idle_s > 2 * notes->usual_idle_s &&
                      (notes->idle_s >= kLongS || (lacks_a_rank && are_all_idle))));
  };
  if (!diagnosis.FindDisagreement() && std::ranges::none_of(standstill.waits, stands_still)) {
    return std::nullopt;
  }
  return diagnosis.Explain();
}

std::optional<OddRank> FindOddRank(const Exchanges& job) {
  return Diagnosis(job, FindNotedStandstill(job)).FindOddRank();
}

void CheckForHang(std::span<const CallLog> ranks, JobMatch& match) {
  const auto is_in_a_call = [](const CallLog& rank) {
    return LastState(rank) >= CallState::kInFlight;
  };
  if (std::ranges::none_of(ranks, is_in_a_call)) return;
  if (match.is_runnable) {
    CheckBlockedCalls(ranks, match);
  } else if (match.findings.Has(Severity::kError)) {
    ExplainDisagreement(ranks, match);
  }
}

}  // namespace et
