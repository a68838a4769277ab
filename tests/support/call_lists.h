#pragma once

#include <cstdint>
#include <numeric>
#include <span>
#include <sstream>
#include <string>
#include <utility>
#include <vector>

#include "et/comm/exchanges.h"
#include "et/comm/job_match.h"

// Jobs written directly as their ranks' collectives, with no trace behind them.
namespace et::jobs {

// Open to change, and packed where it is handed to the library.
struct TestJob : std::vector<UnpackedLog> {
  using vector::vector;

  // NOLINTBEGIN(google-explicit-constructor)
  TestJob(const std::vector<CallLog>& ranks) {
    for (const CallLog& comms : ranks) {
      push_back({comms.rank, comms.groups, comms.collectives.ToVector()});
    }
  }
  operator std::vector<CallLog>() const {
    std::vector<CallLog> ranks;
    for (const UnpackedLog& comms : *this) ranks.push_back(comms.Pack());
    return ranks;
  }
  operator std::span<const CallLog>() const { return packed_ = *this; }
  // NOLINTEND(google-explicit-constructor)

 private:
  mutable std::vector<CallLog> packed_;
};
using Ranks = std::vector<int>;
using Sizes = std::vector<std::int64_t>;

inline Ranks World(int size) {
  Ranks ranks(size);
  std::iota(ranks.begin(), ranks.end(), 0);
  return ranks;
}

inline TestJob NewJob(int size) {
  TestJob job;
  for (const int rank : World(size)) job.push_back({.rank = rank});
  return job;
}

// Enters a group in the table of each of its members.
inline void Declare(TestJob& job, const std::string& name, const Ranks& members) {
  for (const int rank : members) job[rank].groups.push_back({.name = name, .members = members});
}

// The calls of rank 2 get the nodes 200, 201 and so on.
inline Collective& Append(TestJob& job, int rank, Collective call) {
  call.node = (NodeId{100} * rank) + std::ssize(job[rank].collectives);
  return job[rank].collectives.emplace_back(std::move(call));
}

// In an all-to-all every ordered pair exchanges another amount, and the first member keeps nothing.
inline std::int64_t PairSize(std::int64_t numel, int from, int to) {
  return numel * ((2 * from) + to);
}

// The call of the member at `membership`, where each member contributes `numel` elements.
inline Collective CallAt(CollectiveKind kind, std::int64_t numel, Membership membership = {},
                         int root = 0) {
  using enum CollectiveKind;
  if (IsBarrier(kind)) return {.kind = kind};
  const int size = membership.group_size;
  Sizes one = {numel};
  Sizes all = one;
  if (ToString(kind).ends_with("coalesced")) all = one = {numel, numel + 1};
  Collective call{.kind = kind, .dtype = DType::kFloat32};
  if (IsRooted(kind)) call.root = root;
  if (IsAllToAll(kind)) {
    one = all = {};
    for (const int other : World(size)) {
      one.push_back(PairSize(numel, membership.position, other));
      all.push_back(PairSize(numel, other, membership.position));
    }
  } else if (kind == kGather || kind == kScatter) {
    all = Sizes(membership.position == root ? size : 0, numel);
  } else if (kind == kAllGather || kind == kAllGatherCoalesced || kind == kReduceScatter) {
    for (int i = 1; i < size; ++i) all.insert(all.end(), one.begin(), one.end());
  } else if (!IsInPlace(kind)) {
    for (std::int64_t& count : all) count *= size;
  }
  if (kind == kAllToAllSingle) {  // Of rows with two elements.
    call.in_rows = std::reduce(one.begin(), one.end());
    call.out_rows = std::reduce(all.begin(), all.end());
    call.in_splits = std::exchange(one, {2 * call.in_rows});
    call.out_splits = std::exchange(all, {2 * call.out_rows});
  }
  const bool scatters = ToString(kind).find("scatter") != std::string_view::npos;
  call.in_numel = scatters ? all : one;
  call.out_numel = scatters ? one : all;
  return call;
}

// One exchange among `members`. Without a name it is recorded as by Gloo.
inline void AddCollective(TestJob& job, const Ranks& members, CollectiveKind kind,
                          std::int64_t numel, const std::string& name = "", int root = 0) {
  const auto size = static_cast<int>(members.size());
  for (const int position : World(size)) {
    Append(job, members[position], CallAt(kind, numel, {position, size}, root)).group.name = name;
  }
}

inline Collective Transfer(CollectiveKind kind, std::int64_t numel, int peer,
                           const std::string& name = "") {
  Collective call = CallAt(kind, numel);
  if (kind != CollectiveKind::kRecvAnySource) call.peer = peer;
  call.group.name = name;
  return call;
}

inline std::vector<CollectiveKind> KindsWithoutTransfers() {
  std::vector<CollectiveKind> kinds(AllCollectiveKinds().begin(), AllCollectiveKinds().end());
  std::erase_if(kinds, IsTransfer);
  return kinds;
}

// A line for each finding, as in "rank 2: node 200: error MATCH-004: ...". A finding with no odd
// rank out starts with its severity.
inline std::string Lines(const Findings& findings) {
  std::ostringstream text;
  for (const Finding& finding : findings) text << finding << '\n';
  return text.str();
}

}  // namespace et::jobs
