#include "et/match/lanes.h"

#include <utility>

#include "et/base/numbers.h"

namespace et {

LaneSeat LaneTable::Locate(const Collective& call, const Assignment& assignment,
                           const JobMatch& match) {
  const bool is_transfer = IsTransfer(call.kind);
  const bool sends = call.kind == CollectiveKind::kSend;
  int from = is_transfer ? assignment.peer.value_or(0) : -1;
  int to = is_transfer ? assignment.seat.position : -1;
  if (sends) std::swap(from, to);
  const auto [entry, is_new] =
      numbers_.try_emplace({assignment.group, from, to, call.tag}, lanes_.size());
  if (is_new) {
    const std::vector<int>& members = match.MembersOf(assignment);
    Lane& lane = lanes_.emplace_back(assignment.group, is_transfer);
    lane.ranks = is_transfer ? std::vector{members[from], members[to]} : members;
    lane.calls.resize(lane.ranks.size());
  }
  if (!is_transfer) return {entry->second, assignment.seat.position};
  return {entry->second, sends ? 0 : 1};
}

std::vector<Lane> BuildLanes(std::span<const RankComms> ranks, const JobMatch& match) {
  LaneTable table;
  for (std::size_t rank = 0; rank < ranks.size(); ++rank) {
    for (int call = 0; call < std::ssize(ranks[rank].collectives); ++call) {
      const auto [lane, seat] =
          table.Locate(ranks[rank].collectives[call], match.ranks[rank][call], match);
      table.lanes()[lane].calls[seat].push_back(call);
    }
  }
  return std::move(table.lanes());
}

std::uint64_t MatchKey(const Collective& call) {
  std::uint64_t key = HashOf(IsTransfer(call.kind) ? CollectiveKind::kSend : call.kind, call.dtype,
                             call.root.value_or(-1));
  for (const DType dtype : call.mixed_dtypes) key = Mix(key, HashOf(dtype));
  for (const std::int64_t size : SharedSizes(call)) key = Mix(key, size);
  return key;
}

}  // namespace et
