#include "et/cost/traffic.h"

#include <array>
#include <map>

#include "et/base/numbers.h"

namespace et {
namespace {

constexpr int kMostCells = 64;

bool SendsAllMembersAlike(CollectiveKind kind) {
  const Route route = Describe(kind).inputs;
  return route.members == Route::Members::kAll &&
         (route.part == Route::Part::kWhole || route.part == Route::Part::kChunk);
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

void AddRank(const JobAnalysis& job, std::size_t index, Traffic& traffic) {
  const RankComms& comms = job.ranks[index].comms;
  const auto send = [&](int to, std::int64_t bytes) {
    if (to == comms.rank) return;
    std::int64_t& cell =
        traffic.cells.at(comms.rank / traffic.ranks_per_cell).at(to / traffic.ranks_per_cell);
    cell = SaturatingAdd(cell, bytes);
    traffic.bytes_sent[index] = SaturatingAdd(traffic.bytes_sent[index], bytes);
  };
  std::map<int, std::int64_t> to_each_member;  // By group, so that a large one is walked once.
  for (std::size_t number = 0; number < job.match->ranks[index].size(); ++number) {
    const Collective& call = comms.collectives[number];
    const Assignment& assignment = job.match->ranks[index][number];
    const std::vector<int>& members = job.match->MembersOf(assignment);
    if (IsBarrier(call.kind)) continue;
    if (SendsAllMembersAlike(call.kind)) {
      std::int64_t& bytes = to_each_member[assignment.group];
      bytes = SaturatingAdd(bytes, BytesTo(call, assignment.membership, 0));
      continue;
    }
    for (int member = 0; member < std::ssize(members); ++member) {
      send(members[member], BytesTo(call, assignment.membership, member));
    }
  }
  for (const auto& [group, bytes] : to_each_member) {
    for (const int member : job.match->groups[group].members) send(member, bytes);
  }
}

}  // namespace

Traffic MeasureTraffic(const JobAnalysis& job) {
  const int ranks_per_cell = (job.world_size + kMostCells - 1) / kMostCells;
  const std::size_t cells = (job.world_size + ranks_per_cell - 1) / ranks_per_cell;
  Traffic traffic{.bytes_sent = std::vector<std::int64_t>(job.ranks.size()),
                  .cells = std::vector(cells, std::vector<std::int64_t>(cells)),
                  .ranks_per_cell = ranks_per_cell};
  for (std::size_t index = 0; index < job.ranks.size(); ++index) AddRank(job, index, traffic);
  return traffic;
}

}  // namespace et
