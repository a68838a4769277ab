#include "et/comm/edits.h"

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>

#include "et/base/numbers.h"
#include "et/comm/exchanges.h"

namespace et {
namespace {

using SizeList = std::vector<std::int64_t>;

// Maps a position in the recorded group to the shrunk one. `survivors` lists the positions kept.
std::optional<int> NewPosition(const std::vector<int>& survivors, int position) {
  const auto found = std::ranges::find(survivors, position);
  if (found == survivors.end()) return std::nullopt;
  return static_cast<int>(found - survivors.begin());
}

// Returns the tensors' element counts without the slices sent to or received from removed members.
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
    // A newly chosen root recorded only its own part, so give every member a part of that size.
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

// Calls `visit(call, exchange index, CallRef)` on every rank's calls. `visit` may change the call.
template <typename Visitor>
void ForEachCall(EditedComms& job, const Visitor& visit) {
  const Exchanges exchanges(job.ranks, job.match);
  for (int rank = 0; rank < exchanges.size(); ++rank) {
    CallRef ref{rank, 0};
    job.ranks[rank].collectives.EditEach([&](Collective& call) {
      visit(call, exchanges.IndexOf(ref), ref);
      ++ref.number;
    });
  }
}

void LeaveOut(EditedComms& job, const CommEdits& edits) {
  std::set<int> dropped;  // Indices of exchanges.
  ForEachCall(job, [&](const Collective& call, int exchange, CallRef ref) {
    if ((edits.allowed && std::ranges::count(*edits.allowed, call.kind) == 0) ||
        (edits.most_calls > 0 && ref.number >= edits.most_calls)) {
      dropped.insert(exchange);
    }
  });
  const Exchanges exchanges(job.ranks, job.match);
  for (int rank = 0; rank < exchanges.size(); ++rank) {
    std::vector<Collective> calls;
    const std::vector<Assignment> assignments = std::exchange(job.match.ranks[rank], {});
    std::vector<int> kept_before = {0};
    int number = 0;
    for (std::vector<bool>::reference is_kept : job.kept[rank]) {
      if (!is_kept) continue;  // Shrinking has already removed this call from the log.
      is_kept = !dropped.contains(exchanges.IndexOf({rank, number}));
      if (is_kept) {
        calls.push_back(job.ranks[rank].collectives[number]);
        job.match.ranks[rank].push_back(assignments[number]);
      }
      kept_before.push_back(static_cast<int>(calls.size()));
      ++number;
    }
    for (Collective& call : calls) call.waited_after = kept_before.at(call.waited_after);
    job.ranks[rank].collectives = calls;
  }
}

void EvenSplits(EditedComms& job) {
  std::map<int, std::pair<std::int64_t, std::int64_t>> sent_and_senders;
  ForEachCall(job, [&](const Collective& call, int exchange, CallRef) {
    auto& [sent, senders] = sent_and_senders[exchange];
    sent = SaturatingAdd(sent, Sum(call.in_numel));
    ++senders;
  });
  ForEachCall(job, [&](Collective& call, int exchange, CallRef ref) {
    if (call.kind != CollectiveKind::kAllToAllSingle) return;
    const std::int64_t members = job.match.ranks[ref.rank][ref.number].membership.group_size;
    const auto [sent, senders] = sent_and_senders[exchange];
    const std::int64_t share = SaturatingAdd(sent, senders * members / 2) / (senders * members);
    call.in_splits = call.out_splits = std::vector(members, share);
    call.in_numel = call.out_numel = {call.in_rows = call.out_rows = share * members};
  });
}

// Shrinks the job and matches it again. Shrink names every call's group, so the groups are kept.
Result<EditedComms> Rematch(const EditedComms& job, int world_size, const std::string& fault) {
  ShrunkJob shrunk = Shrink(job.ranks, job.match, world_size);
  JobMatch match = MatchJob(shrunk.ranks);
  if (!match.is_runnable) return TraceError(fault + ": " + match.findings.begin()->message);
  return EditedComms{std::move(shrunk.ranks), std::move(match), std::move(shrunk.kept)};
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

Result<EditedComms> EditComms(std::vector<CallLog> ranks, JobMatch match, const CommEdits& edits) {
  EditedComms job{std::move(ranks), std::move(match)};
  for (std::size_t rank = 0; rank < job.ranks.size(); ++rank) {
    if (job.match.ranks[rank].empty()) job.ranks[rank].collectives = {};  // Compute-only mode.
    job.kept.emplace_back(job.match.ranks[rank].size(), true);
  }
  if (edits.world_size && *edits.world_size < std::ssize(job.ranks)) {
    Result<EditedComms> shrunk = Rematch(job, *edits.world_size, "the shrunk job does not match");
    if (!shrunk.ok()) return shrunk;
    job = *std::move(shrunk);
  }
  if (edits.allowed || edits.most_calls > 0) LeaveOut(job, edits);
  if (edits.evens_splits) EvenSplits(job);
  if (edits.blocks && std::ssize(job.ranks) == job.match.world_size) {
    ForEachCall(job, [](Collective& call, int, CallRef ref) {
      if (!IsTransfer(call.kind)) call.waited_after = ref.number + 1;
    });
    const auto checked =
        Rematch(job, job.match.world_size, "these collectives cannot run one at a time");
    if (!checked.ok()) return checked.error();
  }
  return job;
}

}  // namespace et
