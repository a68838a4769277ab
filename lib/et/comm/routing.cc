#include "et/comm/routing.h"

#include <fmt/format.h>

#include <algorithm>

#include "et/base/numbers.h"
#include "et/base/text.h"

namespace et {
namespace {

using enum CollectiveKind;
using Sizes = std::span<const std::int64_t>;

std::vector<Slice> Whole(Sizes numel, std::size_t first = 0,
                         std::size_t count = std::dynamic_extent) {
  std::vector<Slice> slices;
  for (const std::int64_t elements : numel.subspan(first, count)) {
    slices.push_back({.tensor = first++, .count = elements});
  }
  return slices;
}

std::vector<Slice> Chunks(Sizes numel, int group_size, int member) {
  std::vector<Slice> slices = Whole(numel);
  for (Slice& slice : slices) {
    slice.count /= group_size;
    slice.offset = slice.count * member;
  }
  return slices;
}

std::vector<Slice> Split(Sizes numel, std::int64_t rows, Sizes splits, int group_size, int member) {
  if (splits.empty()) return Chunks(numel, group_size, member);
  const std::int64_t row = rows == 0 ? 0 : numel.front() / rows;
  return {{.offset = Sum(splits.first(member)) * row, .count = splits[member] * row}};
}

std::int64_t SplitCount(std::int64_t numel, std::int64_t rows, Sizes splits, int group_size,
                        int member) {
  if (splits.empty()) return numel / group_size;
  return rows == 0 ? 0 : splits[member] * (numel / rows);
}

bool AllEqual(Sizes numel, std::int64_t count) {
  return std::ranges::all_of(numel, [&](std::int64_t other) { return other == count; });
}

bool IsMultiple(Sizes large, Sizes small, int factor) {
  return !small.empty() && std::ranges::equal(large, small, [&](std::int64_t a, std::int64_t b) {
    return a == SaturatingMultiply(b, factor);
  });
}

// One tensor on one side, and a tensor for each member on the other.
bool IsOwnEntry(Sizes one, Sizes each, Seat seat) {
  return one.size() == 1 && std::ssize(each) == seat.group_size && each[seat.position] == one[0];
}

bool FitsRootedList(Sizes one, Sizes each, Seat seat, bool is_root) {
  if (!is_root) return one.size() == 1 && Sum(each) == 0;
  return IsOwnEntry(one, each, seat) && AllEqual(each, one[0]);
}

bool BuffersFit(const Collective& collective, Seat seat) {
  const Sizes in = collective.in_numel;
  const Sizes out = collective.out_numel;
  const auto members = static_cast<std::size_t>(seat.group_size);
  switch (collective.kind) {
    case kAllGather:
      return IsOwnEntry(in, out, seat);
    case kReduceScatter:
      return IsOwnEntry(out, in, seat);
    case kAllGatherCoalesced: {
      std::size_t next = 0;
      return !in.empty() && out.size() == in.size() * members &&
             std::ranges::all_of(out, [&](std::int64_t n) { return n == in[next++ % in.size()]; });
    }
    case kAllGatherIntoTensor:
    case kAllGatherIntoTensorCoalesced:
      return IsMultiple(out, in, seat.group_size);
    case kReduceScatterTensor:
    case kReduceScatterTensorCoalesced:
      return IsMultiple(in, out, seat.group_size);
    case kGather:
      if (collective.root == seat.position && out.size() == 1) {
        return IsMultiple(out, in, seat.group_size);
      }
      return FitsRootedList(in, out, seat, collective.root == seat.position);
    case kScatter:
      return FitsRootedList(out, in, seat, collective.root == seat.position);
    case kAllToAll:
      return in.size() == members && out.size() == members;
    case kAllToAllSingle:
      return in.size() == 1 && out.size() == 1;
    default:
      return IsBarrier(collective.kind) || (!in.empty() && std::ranges::equal(in, out));
  }
}

std::optional<Misfit> CheckSplits(std::string_view side, Sizes splits, std::int64_t rows,
                                  int size) {
  const auto fault = [&](const std::string& text) {
    return Misfit{Rule::kSplits, fmt::format("all_to_all_single: {} splits {} {}", side,
                                             splits.empty() ? "(even)" : FormatList(splits), text)};
  };
  if (splits.empty()) {
    if (rows % size == 0) return std::nullopt;
    return fault(
        fmt::format("cannot divide {} among {}", Counted(rows, "row"), Counted(size, "rank")));
  }
  if (std::ssize(splits) != size) return fault("do not fit a group of " + Counted(size, "rank"));
  if (std::ranges::min(splits) < 0) return fault("include a negative one");
  if (Sum(splits) == rows) return std::nullopt;
  return fault(
      fmt::format("add up to {}, but the tensor has {}", Sum(splits), Counted(rows, "row")));
}

}  // namespace

std::optional<Misfit> FindMisfit(const Collective& collective, Seat seat) {
  const auto is_outside = [&](int rank) { return rank < 0 || rank >= seat.group_size; };
  const auto outside = [&](Rule rule, std::string_view role, int rank) {
    return Misfit{rule, fmt::format("{}: {} {} is outside a group of {}", ToString(collective.kind),
                                    role, rank, Counted(seat.group_size, "rank"))};
  };
  if (collective.root && is_outside(*collective.root)) {
    return outside(Rule::kRootOutsideGroup, "root", *collective.root);
  }
  if (collective.peer && is_outside(*collective.peer)) {
    return outside(Rule::kPeerOutsideGroup, "peer", *collective.peer);
  }
  if (!BuffersFit(collective, seat)) {
    return Misfit{Rule::kBufferSizes,
                  fmt::format("{}: inputs of {} elements and outputs of {} do not fit each other "
                              "in a group of {}",
                              ToString(collective.kind), FormatList(collective.in_numel),
                              FormatList(collective.out_numel), Counted(seat.group_size, "rank"))};
  }
  if (collective.kind != kAllToAllSingle) return std::nullopt;
  auto misfit = CheckSplits("input", collective.in_splits, collective.in_rows, seat.group_size);
  return misfit
             ? misfit
             : CheckSplits("output", collective.out_splits, collective.out_rows, seat.group_size);
}

std::vector<Slice> InputsSentTo(const Collective& collective, Seat seat, int member) {
  const Sizes in = collective.in_numel;
  const auto only_if = [&](bool sends) { return sends ? Whole(in) : std::vector<Slice>(); };
  switch (collective.kind) {
    case kBroadcast:
      return only_if(collective.root == seat.position);
    case kReduce:
    case kGather:
      return only_if(collective.root == member);
    case kSend:
      return only_if(collective.peer == member);
    case kRecv:
    case kRecvAnySource:
      return {};
    case kScatter:
      if (collective.root != seat.position) return {};
      [[fallthrough]];
    case kReduceScatter:
    case kAllToAll:
      return Whole(in, member, 1);
    case kReduceScatterTensor:
    case kReduceScatterTensorCoalesced:
      return Chunks(in, seat.group_size, member);
    case kAllToAllSingle:
      return Split(in, collective.in_rows, collective.in_splits, seat.group_size, member);
    default:
      return Whole(in);
  }
}

std::vector<Slice> OutputsReceivedFrom(const Collective& collective, Seat seat, int member) {
  const Sizes out = collective.out_numel;
  const auto only_if = [&](bool receives) { return receives ? Whole(out) : std::vector<Slice>(); };
  switch (collective.kind) {
    case kBroadcast:
    case kScatter:
      return only_if(collective.root == member);
    case kReduce:
      return only_if(collective.root == seat.position);
    case kRecv:
    case kRecvAnySource:
      return only_if(collective.peer == member);
    case kSend:
      return {};
    case kGather:
      if (collective.root != seat.position) return {};
      if (out.size() == 1) return Chunks(out, seat.group_size, member);
      [[fallthrough]];
    case kAllGather:
    case kAllToAll:
      return Whole(out, member, 1);
    case kAllGatherCoalesced:
      return Whole(out, member * collective.in_numel.size(), collective.in_numel.size());
    case kAllGatherIntoTensor:
    case kAllGatherIntoTensorCoalesced:
      return Chunks(out, seat.group_size, member);
    case kAllToAllSingle:
      return Split(out, collective.out_rows, collective.out_splits, seat.group_size, member);
    default:
      return Whole(out);
  }
}

std::int64_t AllToAllSent(const Collective& collective, int group_size, int member) {
  if (collective.kind == kAllToAll) return collective.in_numel[member];
  return SplitCount(collective.in_numel[0], collective.in_rows, collective.in_splits, group_size,
                    member);
}

std::int64_t AllToAllReceived(const Collective& collective, int group_size, int member) {
  if (collective.kind == kAllToAll) return collective.out_numel[member];
  return SplitCount(collective.out_numel[0], collective.out_rows, collective.out_splits, group_size,
                    member);
}

}  // namespace et
