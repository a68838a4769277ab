#include "et/comm/group_preference.h"

#include <algorithm>
#include <cstdint>
#include <string>
#include <string_view>
#include <tuple>

#include "et/base/numbers.h"
#include "et/base/text.h"

namespace et {
namespace {

// From names such as mesh_dp_shard, mesh_replicate and DATA_PARALLEL_GROUP.
std::set<Parallelism> ParallelismsNamed(std::string_view description) {
  const std::string name = Lowercase(description);
  if (Contains(name, "shard") || Contains(name, "fsdp")) return {Parallelism::kShardedData};
  if (Contains(name, "replica") || Contains(name, "ddp")) return {Parallelism::kReplicatedData};
  if (!Contains(name, "dp") && !Contains(name, "data")) return {};
  return {Parallelism::kShardedData, Parallelism::kReplicatedData};
}

}  // namespace

GroupPreference::GroupPreference(const CallLog& rank, GroupDirectory& directory)
    : world_size_(directory.world_size()) {
  std::set<std::string_view> names;
  for (const Collective& call : rank.collectives.forms()) {
    names.insert(call.group.name);
    // A lone number is a loss or a norm.
    replicates_ =
        replicates_ || (call.parallelism == Parallelism::kReplicatedData && Sum(call.in_numel) > 1);
  }
  for (const DeclaredGroup& group : rank.groups) {
    const GroupRanks* const members = directory.Declared(rank.rank, group.name);
    named_for_[members].merge(ParallelismsNamed(group.description));
    if (names.contains(group.name)) in_use_.insert(members);
  }
}

// A job that makes groups makes them to use them, so each dimension of a mesh should get some
// calls; a group of one does nothing. Data parallelism is usually the outer dimension, and within
// it shards are nearer than replicas. Going by spread also makes all ranks try one dimension first.
void GroupPreference::Sort(Parallelism parallelism, std::vector<const GroupRanks*>& groups) const {
  std::ranges::stable_sort(groups, {}, [&](const GroupRanks* group) {
    const auto named = named_for_.find(group);
    const bool is_for_data = named != named_for_.end() && !named->second.empty();
    const bool is_alone = group->size() == 1;
    const bool is_world = group->size() == world_size_;
    if (parallelism == Parallelism::kUnknown) {
      return std::tuple(is_alone, is_world, int{is_for_data}, std::int64_t{group->size()},
                        group->Spread());
    }
    int misfit = in_use_.contains(group) ? 3 : 2;
    if (is_for_data) misfit = named->second.contains(parallelism) ? 0 : 1;
    const bool is_inner = parallelism == Parallelism::kShardedData && replicates_;
    const std::int64_t stride = group->Spread() / std::max(group->size() - 1, 1);
    return std::tuple(is_alone, is_world, misfit, is_inner ? stride : -stride, group->Spread());
  });
}

}  // namespace et
