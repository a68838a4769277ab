#include "et/program/rank_comms.h"

#include <algorithm>
#include <cstdint>

#include "et/base/limits.h"

namespace et {
namespace {

std::int64_t MemberAt(const RecordedGroup& group, int position) {
  return group.start.value_or(0) + (std::int64_t{group.stride.value_or(1)} * position);
}

}  // namespace

std::optional<int> RecordedWorldSize(const RankComms& comms) {
  const auto is_plausible = [](int size) { return size > 0 && size <= kMaxRanks; };
  for (const DeclaredGroup& group : comms.groups) {
    if (group.members.empty() && is_plausible(group.size)) return group.size;
  }
  for (const Collective& collective : comms.collectives.forms()) {
    const RecordedGroup& group = collective.group;
    if (group.is_default && is_plausible(group.size.value_or(0))) return group.size;
  }
  return std::nullopt;
}

int LeastWorldSize(const RankComms& comms) {
  if (const auto recorded = RecordedWorldSize(comms)) return *recorded;
  std::int64_t least = 1;
  for (const DeclaredGroup& group : comms.groups) {
    for (const int member : group.members) least = std::max(least, std::int64_t{member} + 1);
  }
  for (const Collective& collective : comms.collectives.forms()) {
    const RecordedGroup& group = collective.group;
    if (group.size) least = std::max(least, MemberAt(group, *group.size - 1) + 1);
    least = std::max({least, std::int64_t{group.own_position.value_or(0)} + 1,
                      std::ssize(collective.in_splits)});
    if (collective.kind == kAllGather) {
      least = std::max(least, std::ssize(collective.out_numel));
    }
  }
  return static_cast<int>(std::min<std::int64_t>(least, kMaxRanks));
}

std::optional<int> RecordedRank(const RankComms& comms) {
  const int world_size = LeastWorldSize(comms);
  for (const Collective& collective : comms.collectives.forms()) {
    const RecordedGroup& group = collective.group;
    if (!group.own_position) continue;
    if (!group.start && group.size.value_or(world_size) != world_size) continue;
    const std::int64_t rank = MemberAt(group, *group.own_position);
    if (rank >= 0 && rank < world_size) return static_cast<int>(rank);
  }
  // A rank's table lists only groups that it belongs to.
  std::optional<std::vector<int>> common;
  for (const DeclaredGroup& group : comms.groups) {
    if (group.members.empty()) continue;
    if (!common) common = group.members;
    std::vector<int> members = group.members;
    std::ranges::sort(members);
    std::erase_if(*common, [&](int rank) { return !std::ranges::binary_search(members, rank); });
  }
  if (common && common->size() == 1) return common->front();
  return std::nullopt;
}

}  // namespace et
