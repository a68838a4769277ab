#include "et/comm/call_log.h"

#include <algorithm>
#include <functional>
#include <unordered_map>
#include <utility>

#include "et/base/limits.h"
#include "et/base/numbers.h"

namespace et {
namespace {

// Hashes every numeric field of a call, so that a crafted trace cannot cause many collisions.
struct FormHash {
  std::size_t operator()(const Collective& call) const {
    const RecordedGroup& group = call.group;
    std::uint64_t hash = std::hash<std::string>()(group.name);
    const auto add = [&](auto... values) {
      ((hash = (hash * 0x9e3779b97f4a7c15U) + static_cast<std::uint64_t>(values)), ...);
    };
    add(call.kind, call.dtype, call.in_rows, call.out_rows, call.root.value_or(-1),
        call.peer.value_or(-1), call.tag, call.reduction.value_or(Reduction::kSum), call.state,
        call.parallelism, group.address, group.size.value_or(-1), group.start.value_or(-1),
        group.stride.value_or(-1), group.own_position.value_or(-1));
    for (const DType dtype : call.mixed_dtypes) add(dtype);
    for (const auto* sizes : {&call.in_numel, &call.out_numel, &call.in_splits, &call.out_splits}) {
      for (const std::int64_t size : *sizes) hash = Mix(hash, size);
    }
    return hash;
  }
};

std::int64_t GlobalRankAt(const RecordedGroup& group, int position) {
  return group.start.value_or(0) + (std::int64_t{group.stride.value_or(1)} * position);
}

}  // namespace

CallList::CallList(const std::vector<Collective>& calls) {
  if (calls.empty()) return;
  const auto entries = std::make_shared<std::vector<Entry>>();
  entries->reserve(calls.size());
  std::unordered_map<Collective, int, FormHash> numbers;
  Collective form;  // Outside the loop, so that its vectors are allocated once.
  for (const Collective& call : calls) {
    form = call;
    form.node = form.waited_after = 0;
    form.batch.reset();
    const int number = numbers.try_emplace(form, numbers.size()).first->second;
    entries->push_back({call.node, number, call.waited_after, call.batch});
  }
  const auto forms = std::make_shared<std::vector<Collective>>(numbers.size());
  while (!numbers.empty()) {
    auto entry = numbers.extract(numbers.begin());
    (*forms)[entry.mapped()] = std::move(entry.key());
  }
  form_storage_ = forms;
  forms_ = *forms;
  entry_storage_ = entries;
  entries_ = *entries;
}

Collective CallList::operator[](std::size_t call) const {
  Collective whole = FormOf(call);
  whole.node = NodeOf(call);
  whole.waited_after = WaitedAfter(call);
  whole.batch = BatchOf(call);
  return whole;
}

std::vector<Collective> CallList::ToVector() const {
  std::vector<Collective> calls;
  calls.reserve(size());
  std::ranges::copy(*this, std::back_inserter(calls));
  return calls;
}

std::optional<int> RecordedWorldSize(const CallLog& comms) {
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

int LeastWorldSize(const CallLog& comms) {
  if (const auto recorded = RecordedWorldSize(comms)) return *recorded;
  std::int64_t least = 1;
  for (const DeclaredGroup& group : comms.groups) {
    for (const int member : group.members) least = std::max(least, std::int64_t{member} + 1);
  }
  for (const Collective& collective : comms.collectives.forms()) {
    const RecordedGroup& group = collective.group;
    if (group.size) least = std::max(least, GlobalRankAt(group, *group.size - 1) + 1);
    least = std::max({least, std::int64_t{group.own_position.value_or(0)} + 1,
                      std::ssize(collective.in_splits)});
    if (collective.kind == CollectiveKind::kAllGather) {
      least = std::max(least, std::ssize(collective.out_numel));
    }
  }
  return static_cast<int>(std::min<std::int64_t>(least, kMaxRanks));
}

std::optional<int> RecordedRank(const CallLog& comms) {
  const int world_size = LeastWorldSize(comms);
  for (const Collective& collective : comms.collectives.forms()) {
    const RecordedGroup& group = collective.group;
    if (!group.own_position) continue;
    if (!group.start && group.size.value_or(world_size) != world_size) continue;
    const std::int64_t rank = GlobalRankAt(group, *group.own_position);
    if (rank >= 0 && rank < world_size) return static_cast<int>(rank);
  }
  // A rank's table lists only groups that it is in, so look for the one member common to all.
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
