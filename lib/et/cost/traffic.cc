#include "et/cost/traffic.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>

#include "et/base/numbers.h"

namespace et {
namespace {

constexpr int kMaxCellsPerSide = 64;

bool SendsSameSizeToAll(const Collective& call) {
  const Route route = Describe(call.kind).inputs;
  return route.members == Route::Members::kAll &&
         (route.part == Route::Part::kWhole || route.part == Route::Part::kChunk ||
          (route.part == Route::Part::kSplit && call.in_splits.empty()));
}

// The half-open range of group positions that receive this member's inputs.
std::pair<int, int> Receivers(const Collective& call, Membership membership) {
  const auto only = [](std::optional<int> member) {
    return member ? std::pair(*member, *member + 1) : std::pair(0, 0);
  };
  switch (Describe(call.kind).inputs.members) {
    case Route::Members::kAll:
      return {0, membership.group_size};
    case Route::Members::kAllOnRoot:
      return {0, call.root == membership.position ? membership.group_size : 0};
    case Route::Members::kRoot:
      return only(call.root);
    case Route::Members::kPeer:
      return only(call.peer);
    case Route::Members::kNone:
      break;
  }
  return {0, 0};
}

std::int64_t BytesTo(const Collective& call, Membership membership, int member) {
  if (IsAllToAll(call.kind)) {
    return call.BytesOf(std::array{AllToAllSent(call, membership.group_size, member)});
  }
  std::vector<std::int64_t> numel;
  for (const Slice& slice : InputsSentTo(call, membership, member)) numel.push_back(slice.count);
  const std::int64_t bytes = call.BytesOf(numel);
  return IsAllReduce(call.kind) ? SaturatingMultiply(bytes, 2) / membership.group_size : bytes;
}

// For one group, maps each column of Traffic::cells to the number of group members in it.
using MembersByCell = std::map<int, std::int64_t>;

// Adds one rank's sends to `traffic`. Equal calls are grouped, to avoid O(calls x group size) time.
void AddRankTraffic(const CallLog& comms, std::size_t index, const JobMatch& match,
                    std::span<const MembersByCell> groups, Traffic& traffic) {
  // For each distinct call and group: the rank's position in the group, and the number of repeats.
  std::map<std::pair<int, int>, std::pair<Membership, std::int64_t>> repeats;
  for (std::size_t call = 0; call < match.ranks[index].size(); ++call) {
    const Assignment& assignment = match.ranks[index][call];
    auto& [membership, count] = repeats[{comms.collectives.FormNumberOf(call), assignment.group}];
    membership = assignment.membership;
    ++count;
  }
  const int own_cell = comms.rank / traffic.ranks_per_cell;
  for (const auto& [key, repeat] : repeats) {
    const Collective& call = comms.collectives.forms()[key.first];
    const Membership membership = repeat.first;
    if (IsBarrier(call.kind)) continue;
    const auto send = [&](int cell, std::int64_t times, int position) {
      const std::int64_t bytes =
          SaturatingMultiply(BytesTo(call, membership, position), times * repeat.second);
      std::int64_t& total = traffic.cells.at(own_cell).at(cell);
      total = SaturatingAdd(total, bytes);
      traffic.bytes_sent[index] = SaturatingAdd(traffic.bytes_sent[index], bytes);
    };
    if (SendsSameSizeToAll(call)) {
      for (const auto& [cell, members] : groups[key.second]) {
        send(cell, cell == own_cell ? members - 1 : members, 0);
      }
      continue;
    }
    const std::vector<int>& members = match.groups[key.second].members;
    const auto [first, end] = Receivers(call, membership);
    for (int position = std::max(first, 0); position < std::min(end, membership.group_size);
         ++position) {
      const int receiver = members[position];
      if (receiver != comms.rank) send(receiver / traffic.ranks_per_cell, 1, position);
    }
  }
}

}  // namespace

Traffic MeasureTraffic(const Job& job) {
  const int ranks_per_cell = (job.world_size + kMaxCellsPerSide - 1) / kMaxCellsPerSide;
  const std::size_t cells = (job.world_size + ranks_per_cell - 1) / ranks_per_cell;
  Traffic traffic{.bytes_sent = std::vector<std::int64_t>(job.ranks.size()),
                  .cells = std::vector(cells, std::vector<std::int64_t>(cells)),
                  .ranks_per_cell = ranks_per_cell};
  if (!job.match) return traffic;
  std::vector<MembersByCell> groups;
  for (const Group& group : job.match->groups) {
    MembersByCell& members = groups.emplace_back();
    for (const int member : group.members) ++members[member / ranks_per_cell];
  }
  for (std::size_t index = 0; index < job.ranks.size(); ++index) {
    AddRankTraffic(job.ranks[index].comms, index, *job.match, groups, traffic);
  }
  return traffic;
}

}  // namespace et
