#include "et/cost/traffic.h"

#include <algorithm>
#include <array>
#include <map>
#include <optional>
#include <utility>

#include "et/base/numbers.h"

namespace et {
namespace {

constexpr int kMostCells = 64;

bool SendsAllMembersAlike(const Collective& call) {
  const Route route = Describe(call.kind).inputs;
  return route.members == Route::Members::kAll &&
         (route.part == Route::Part::kWhole || route.part == Route::Part::kChunk ||
          (route.part == Route::Part::kSplit && call.in_splits.empty()));
}

// The positions, from the first to before the second, among which the call's inputs go.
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

// Takes time in proportion to the calls, and not to the calls times their groups' sizes.
class TrafficMeter {
 public:
  TrafficMeter(const JobMatch& match, Traffic& traffic) : match_(match), traffic_(traffic) {
    for (const Group& group : match.groups) {
      std::map<int, std::int64_t>& members = members_in_cells_.emplace_back();
      for (const int member : group.members) ++members[CellOf(member)];
    }
  }

  void AddRank(const CallLog& comms, std::size_t index) {
    std::map<std::pair<int, int>, std::pair<Membership, std::int64_t>>
        repeats;  // By form and group.
    for (std::size_t call = 0; call < match_.ranks[index].size(); ++call) {
      const Assignment& assignment = match_.ranks[index][call];
      auto& [membership, count] = repeats[{comms.collectives.FormNumberOf(call), assignment.group}];
      membership = assignment.membership;
      ++count;
    }
    for (const auto& [key, repeat] : repeats) {
      const Collective& call = comms.collectives.forms()[key.first];
      const Membership membership = repeat.first;
      if (IsBarrier(call.kind)) continue;
      const auto send = [&](int cell, std::int64_t times, int position) {
        const std::int64_t bytes =
            SaturatingMultiply(BytesTo(call, membership, position), times * repeat.second);
        std::int64_t& total = traffic_.cells.at(CellOf(comms.rank)).at(cell);
        total = SaturatingAdd(total, bytes);
        traffic_.bytes_sent[index] = SaturatingAdd(traffic_.bytes_sent[index], bytes);
      };
      if (SendsAllMembersAlike(call)) {
        for (const auto& [cell, members] : members_in_cells_[key.second]) {
          send(cell, cell == CellOf(comms.rank) ? members - 1 : members, 0);
        }
        continue;
      }
      const std::vector<int>& members = match_.groups[key.second].members;
      const auto [first, end] = Receivers(call, membership);
      for (int position = std::max(first, 0); position < std::min(end, membership.group_size);
           ++position) {
        if (members[position] != comms.rank) send(CellOf(members[position]), 1, position);
      }
    }
  }

 private:
  int CellOf(int rank) const { return rank / traffic_.ranks_per_cell; }

  const JobMatch& match_;
  Traffic& traffic_;
  std::vector<std::map<int, std::int64_t>> members_in_cells_;  // For each group.
};

}  // namespace

Traffic MeasureTraffic(const Job& job) {
  const int ranks_per_cell = (job.world_size + kMostCells - 1) / kMostCells;
  const std::size_t cells = (job.world_size + ranks_per_cell - 1) / ranks_per_cell;
  Traffic traffic{.bytes_sent = std::vector<std::int64_t>(job.ranks.size()),
                  .cells = std::vector(cells, std::vector<std::int64_t>(cells)),
                  .ranks_per_cell = ranks_per_cell};
  if (!job.match) return traffic;
  TrafficMeter meter(*job.match, traffic);
  for (std::size_t index = 0; index < job.ranks.size(); ++index) {
    meter.AddRank(job.ranks[index].comms, index);
  }
  return traffic;
}

}  // namespace et
