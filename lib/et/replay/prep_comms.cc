#include "et/replay/prep_comms.h"

namespace et {
namespace {

PreparedComm Prepare(const Collective& collective, const Assignment& assignment) {
  PreparedComm call{.collective = collective,
                    .group = assignment.group,
                    .seat = assignment.seat,
                    .reduction = collective.reduction.value_or(Reduction::kSum),
                    .description = ToText(collective)};
  // Naming the sender keeps a receive from any source from taking another one's message.
  call.collective.peer = assignment.peer;
  for (int member = 0; IsAllToAll(collective.kind) && member < call.seat.group_size; ++member) {
    call.send_counts.push_back(AllToAllSent(collective, call.seat.group_size, member));
    call.receive_counts.push_back(AllToAllReceived(collective, call.seat.group_size, member));
  }
  return call;
}

bool JoinsNext(const RankComms& rank, const std::vector<Assignment>& places, std::size_t call) {
  if (call + 1 >= places.size()) return false;
  const Collective& first = rank.collectives[call];
  const Collective& second = rank.collectives[call + 1];
  return IsTransfer(first.kind) && IsTransfer(second.kind) &&
         places[call].group == places[call + 1].group && first.waited_after == second.waited_after;
}

}  // namespace

void MarkBatches(std::span<const RankComms> ranks, const JobMatch& match, std::size_t index,
                 std::span<PreparedComm> calls) {
  std::vector<bool> has_batches(match.groups.size());
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    for (std::size_t call = 0; call < match.ranks[rank].size(); ++call) {
      if (JoinsNext(ranks[rank], match.ranks[rank], call)) {
        has_batches[match.ranks[rank][call].group] = true;
      }
    }
  }
  for (std::size_t call = 0; call < calls.size(); ++call) {
    if (!IsTransfer(calls[call].collective.kind) || !has_batches[calls[call].group]) continue;
    calls[call].batch =
        JoinsNext(ranks[index], match.ranks[index], call) ? Batch::kContinues : Batch::kEnds;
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
