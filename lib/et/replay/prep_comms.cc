#include "et/replay/prep_comms.h"

#include <algorithm>
#include <unordered_set>
#include <utility>

#include "et/comm/hangs.h"

namespace et {
namespace {

PreparedComm Prepare(const Collective& collective, const Assignment& assignment) {
  PreparedComm call{.collective = collective,
                    .group = assignment.group,
                    .membership = assignment.membership,
                    .reduction = assignment.reduction.value_or(collective.ReductionToRun().value),
                    .description = ToText(collective)};
  // Give a receive from any source its matched sender, so that it cannot take another's message.
  call.collective.peer = assignment.peer;
  for (int member = 0; IsAllToAll(collective.kind) && member < call.group_size(); ++member) {
    call.send_counts.push_back(AllToAllSent(collective, call.group_size(), member));
    call.receive_counts.push_back(AllToAllReceived(collective, call.group_size(), member));
  }
  return call;
}

// For each call, whether the next call is in the same batch. A batch ends where the rank waits for
// any of its calls.
std::vector<bool> FindBatchedWithNext(const CallLog& rank, const std::vector<Assignment>& places) {
  std::vector<bool> with_next(places.size());
  int first_wait = 0;
  for (std::size_t call = 0; call + 1 < places.size(); ++call) {
    const int wait = rank.collectives.WaitedAfter(call);
    const std::optional<int> batch = rank.collectives.BatchOf(call);
    first_wait = call > 0 && with_next[call - 1] ? std::min(first_wait, wait) : wait;
    with_next[call] = batch && batch == rank.collectives.BatchOf(call + 1) &&
                      places[call].group == places[call + 1].group &&
                      std::cmp_greater(first_wait, call + 1);
  }
  return with_next;
}

bool IsGlooTransfer(const Collective& call) { return IsTransfer(call.kind) && !call.is_from_nccl; }

// Whether the job would deadlock if each call or batch blocked its rank until it ended. Gloo's
// sends and receives can overtake each other, but NCCL runs a group's calls in order.
bool TransfersMustOvertake(std::span<const CallLog> ranks, const JobMatch& match) {
  const auto has_any = [](const CallLog& rank) {
    return std::ranges::any_of(rank.collectives.forms(), IsGlooTransfer);
  };
  if (std::ssize(ranks) != match.world_size || std::ranges::none_of(ranks, has_any)) {
    return false;
  }
  std::vector<CallLog> in_order(ranks.begin(), ranks.end());
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    const std::vector<bool> with_next = FindBatchedWithNext(ranks[rank], match.ranks[rank]);
    std::vector<Collective> calls = ranks[rank].collectives.ToVector();
    for (auto call = static_cast<int>(with_next.size()); call-- > 0;) {
      calls[call].waited_after = with_next[call] ? calls[call + 1].waited_after : call + 1;
    }
    in_order[rank].collectives = calls;
  }
  return FindDeadlock(Exchanges(in_order, match)).has_value();
}

}  // namespace

void MarkBatches(std::span<const CallLog> ranks, const JobMatch& match, std::size_t index,
                 std::span<PreparedComm> calls) {
  std::vector<bool> has_batches(match.groups.size());
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    const std::vector<bool> with_next = FindBatchedWithNext(ranks[rank], match.ranks[rank]);
    for (std::size_t call = 0; call < with_next.size(); ++call) {
      if (with_next[call]) has_batches[match.ranks[rank][call].group] = true;
    }
  }
  const bool must_overtake = TransfersMustOvertake(ranks, match);
  const std::vector<bool> with_next = FindBatchedWithNext(ranks[index], match.ranks[index]);
  for (std::size_t number = 0; number < calls.size(); ++number) {
    PreparedComm& call = calls[number];
    call.must_overtake = must_overtake && IsGlooTransfer(call.collective);
    if (!IsTransfer(call.collective.kind) || !has_batches[call.group]) continue;
    call.batch = with_next[number] ? Batch::kContinues : Batch::kEnds;
  }
}

void MarkBlockingCalls(const Plan& plan, std::span<PreparedComm> calls) {
  std::unordered_set<NodeIndex> blocking;
  for (const RecordedCall& call : plan.program->comms.calls) {
    if (call.blocks.value && call.blocks.source == Source::kRecorded) blocking.insert(call.node);
  }
  for (const Step& step : plan.steps) {
    if (step.kind != Step::Kind::kCollective) continue;
    PreparedComm& call = calls[step.call];
    call.blocks = blocking.contains(step.node) && !IsTransfer(call.collective.kind);
  }
}

PreparedComms PrepComms(std::span<const Collective> collectives, const JobMatch& match,
                        std::size_t index) {
  PreparedComms prepared{.groups = std::vector<Group>(match.groups.size())};
  for (const std::vector<Assignment>& rank : match.ranks) {
    for (const Assignment& call : rank) {
      if (prepared.groups[call.group].members.empty()) {
        prepared.groups[call.group] = match.groups[call.group];
      }
    }
  }
  for (std::size_t call = 0; call < match.ranks[index].size(); ++call) {
    prepared.calls.push_back(Prepare(collectives[call], match.ranks[index][call]));
  }
  return prepared;
}

}  // namespace et
