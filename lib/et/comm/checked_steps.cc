#include "et/comm/checked_steps.h"

#include <algorithm>
#include <limits>
#include <map>
#include <tuple>
#include <utility>
#include <vector>

#include "et/base/numbers.h"

namespace et {
namespace {

// For each step, in order, whether it has to be simulated.
std::vector<bool> FindStepsToKeep(std::span<const CallLog> logs) {
  std::vector<std::uint64_t> hashes;
  for (const CallLog& log : logs) {
    if (!log.notes) continue;
    const std::vector<CheckedStep>& steps = log.notes->checked_steps;
    hashes.resize(std::max(hashes.size(), steps.size()));
    for (std::size_t at = 0; at < steps.size(); ++at) {
      hashes[at] = Mix(hashes[at], HashOf(log.rank, steps[at].first_call, steps[at].calls));
    }
  }
  std::map<std::pair<std::uint64_t, std::uint64_t>, int> seen;
  std::vector<bool> keeps;
  for (std::size_t at = 0; at < hashes.size(); ++at) {
    keeps.push_back(at == 0 || ++seen[{hashes[at - 1], hashes[at]}] <= 2);
  }
  return keeps;
}

void Unroll(CallLog& log, const std::vector<bool>& keeps) {
  LogNotes& notes = log.notes.value();
  std::vector<Collective> calls;
  std::vector<NotedCall> noted;
  std::map<std::tuple<std::string, CollectiveKind, int, int>, std::int64_t> turns;
  std::int64_t collectives = 0;
  const auto append = [&](const CheckedStep& step) {
    const auto shift = static_cast<int>(std::ssize(calls) - step.first_call);
    for (std::int64_t at = step.first_call; at < step.first_call + step.calls; ++at) {
      Collective& call = calls.emplace_back(log.collectives[at]);
      call.waited_after += shift;
      NotedCall& note = noted.emplace_back(notes.calls[at]);
      const bool has_peer = IsTransfer(call.kind) && call.kind != CollectiveKind::kRecvAnySource;
      note.turn = turns[{call.group.name, IsTransfer(call.kind) ? call.kind : CollectiveKind(),
                         has_peer ? call.peer.value_or(0) : -1, call.tag}]++;
      if (note.number >= 0) note.number = collectives++;
      note.checked_step = step.number;
      // A call that the job never waited for must not get a wait in the middle of the later steps.
      if (!note.has_wait) call.waited_after = std::numeric_limits<int>::max();
    }
  };
  append({.calls = notes.checked_steps.front().first_call});
  for (std::size_t at = 0; at < notes.checked_steps.size(); ++at) {
    if (keeps[at]) append(notes.checked_steps[at]);
  }
  for (Collective& call : calls) {
    call.waited_after = std::min(call.waited_after, static_cast<int>(calls.size()));
  }
  log.collectives = calls;
  notes.calls = std::move(noted);
  notes.checked_steps.clear();
}

}  // namespace

void UnrollCheckedSteps(std::span<CallLog> logs) {
  const std::vector<bool> keeps = FindStepsToKeep(logs);
  for (CallLog& log : logs) {
    if (log.notes && !log.notes->checked_steps.empty()) Unroll(log, keeps);
  }
}

}  // namespace et
