#include "et/comm/shrink.h"

#include <algorithm>
#include <numeric>

namespace et {
namespace {

using SizeList = std::vector<std::int64_t>;

// `survivors` are positions in the recorded group.
std::optional<int> NewPosition(const std::vector<int>& survivors, int position) {
  const auto found = std::ranges::find(survivors, position);
  if (found == survivors.end()) return std::nullopt;
  return static_cast<int>(found - survivors.begin());
}

// Sizes after dropping what went to, or came from, the members that are gone.
template <typename SlicesOf>
SizeList KeptSizes(const std::vector<int>& survivors, bool is_list, const SlicesOf& slices_of) {
  SizeList sizes;
  for (const int member : survivors) {
    for (const Slice& slice : slices_of(member)) {
      if (is_list || slice.tensor == sizes.size()) sizes.push_back(0);
      (is_list ? sizes.back() : sizes[slice.tensor]) += slice.count;
    }
  }
  return sizes;
}

void Resize(const Collective& recorded, Membership membership, const std::vector<int>& survivors,
            Collective& call) {
  const auto sent = [&](int member) { return InputsSentTo(recorded, membership, member); };
  const auto received = [&](int member) {
    return OutputsReceivedFrom(recorded, membership, member);
  };
  const bool is_root = call.root == NewPosition(survivors, membership.position);
  const auto resize = [&](Route route, SizeList& numel, const SizeList& opposite,
                          const auto& slices_of) {
    if (route.part == Route::Part::kWhole) return;
    // The root may be new, and then its record has only its own part. Use that size for all.
    if (route.members == Route::Members::kAllOnRoot) {
      return numel.assign(is_root ? survivors.size() : 0, opposite.front());
    }
    numel = KeptSizes(survivors, route.part != Route::Part::kChunk, slices_of);
  };
  const CollectiveInfo& info = Describe(call.kind);
  resize(info.inputs, call.in_numel, recorded.out_numel, sent);
  resize(info.outputs, call.out_numel, recorded.in_numel, received);
  SetSplitsFromLists(call);
}

std::optional<Collective> ShrinkCall(const Collective& recorded, const Assignment& assignment,
                                     const std::vector<int>& survivors) {
  Collective call = recorded;
  call.group = {.name = "shrunk " + std::to_string(assignment.group)};
  if (assignment.peer) {
    call.peer = NewPosition(survivors, *assignment.peer);
    if (!call.peer) return std::nullopt;
    if (call.kind == CollectiveKind::kRecvAnySource) call.kind = CollectiveKind::kRecv;
  }
  if (call.root) call.root = NewPosition(survivors, *call.root).value_or(0);
  Resize(recorded, assignment.membership, survivors, call);
  return call;
}

}  // namespace

ShrunkJob Shrink(std::span<const CallLog> ranks, const JobMatch& match, int world_size) {
  ShrunkJob job;
  for (int rank = 0; rank < world_size; ++rank) {
    UnpackedLog shrunk{.rank = rank};
    std::vector<bool>& kept = job.kept.emplace_back();
    std::map<std::string, std::vector<int>> groups;
    std::vector<int> kept_before = {0};
    for (const Collective& recorded : ranks[rank].collectives) {
      const Assignment& assignment = match.ranks[rank][kept.size()];
      std::vector<int> members = match.MembersOf(assignment);
      std::vector<int> survivors(members.size());
      std::iota(survivors.begin(), survivors.end(), 0);
      std::erase_if(survivors, [&](int position) { return members[position] >= world_size; });
      std::erase_if(members, [&](int member) { return member >= world_size; });
      std::optional<Collective> call = ShrinkCall(recorded, assignment, survivors);
      kept.push_back(call.has_value());
      if (call) {
        groups[call->group.name] = std::move(members);
        shrunk.collectives.push_back(*std::move(call));
      }
      kept_before.push_back(static_cast<int>(shrunk.collectives.size()));
    }
    for (Collective& call : shrunk.collectives) {
      call.waited_after = kept_before.at(call.waited_after);
    }
    for (auto& [name, members] : groups) {
      shrunk.groups.push_back({.name = name, .members = std::move(members)});
    }
    job.ranks.push_back(shrunk.Pack());
  }
  return job;
}

}  // namespace et
