#include "et/comm/routing.h"

#include <fmt/format.h>

#include <algorithm>

#include "et/base/numbers.h"
#include "et/base/text.h"

namespace et {
namespace {

using Members = Route::Members;
using Part = Route::Part;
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

// Whether the element counts in `each` form one part per member, with this rank's equal to `own`.
bool HasEveryPart(Sizes each, Part part, Sizes own, Membership membership) {
  const int members = membership.group_size;
  switch (part) {
    case Part::kWhole:
      return !own.empty() && std::ranges::equal(each, own);
    case Part::kTensor:
      return own.size() == 1 && std::ssize(each) == members && each[membership.position] == own[0];
    case Part::kTensors: {
      std::size_t next = 0;
      return !own.empty() && each.size() == own.size() * members &&
             std::ranges::all_of(each,
                                 [&](std::int64_t n) { return n == own[next++ % own.size()]; });
    }
    case Part::kChunk:
      return IsMultiple(each, own, members);
    case Part::kTensorOrChunk:
      return HasEveryPart(each, each.size() == 1 ? Part::kChunk : Part::kTensor, own, membership);
    case Part::kSplit:
      return each.size() == 1;
  }
  return false;
}

bool BuffersFit(const Collective& collective, Membership membership) {
  const CollectiveInfo& info = Describe(collective.kind);
  if (IsBarrier(collective.kind)) return true;
  if (IsAllToAll(collective.kind)) {
    const std::int64_t tensors = info.inputs.part == Part::kSplit ? 1 : membership.group_size;
    return std::ssize(collective.in_numel) == tensors &&
           std::ssize(collective.out_numel) == tensors;
  }
  const bool splits_inputs = info.inputs.part != Part::kWhole;
  const Part part = splits_inputs ? info.inputs.part : info.outputs.part;
  const Sizes each = splits_inputs ? collective.in_numel : collective.out_numel;
  const Sizes own = splits_inputs ? collective.out_numel : collective.in_numel;
  if (!IsRooted(collective.kind) || part == Part::kWhole) {
    return HasEveryPart(each, part, own, membership);
  }
  if (collective.root != membership.position) return own.size() == 1 && Sum(each) == 0;
  return HasEveryPart(each, part, own, membership) && AllEqual(each, each.front());
}

bool Reaches(Members members, const Collective& collective, Membership membership, int member) {
  switch (members) {
    case Members::kAll:
      return true;
    case Members::kAllOnRoot:
      return collective.root == membership.position;
    case Members::kRoot:
      return collective.root == member;
    case Members::kPeer:
      return collective.peer == member;
    case Members::kNone:
      break;
  }
  return false;
}

std::vector<Slice> PartOf(int member, const Collective& collective, Membership membership,
                          bool of_inputs) {
  const Route route =
      of_inputs ? Describe(collective.kind).inputs : Describe(collective.kind).outputs;
  if (!Reaches(route.members, collective, membership, member)) return {};
  const Sizes numel = of_inputs ? collective.in_numel : collective.out_numel;
  const std::size_t opposite = (of_inputs ? collective.out_numel : collective.in_numel).size();
  const int members = membership.group_size;
  switch (route.part) {
    case Part::kWhole:
      return Whole(numel);
    case Part::kTensor:
      return Whole(numel, member, 1);
    case Part::kTensors:
      return Whole(numel, member * opposite, opposite);
    case Part::kChunk:
      return Chunks(numel, members, member);
    case Part::kTensorOrChunk:
      return numel.size() == 1 ? Chunks(numel, members, member) : Whole(numel, member, 1);
    case Part::kSplit:
      return Split(numel, of_inputs ? collective.in_rows : collective.out_rows,
                   of_inputs ? collective.in_splits : collective.out_splits, members, member);
  }
  return {};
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

std::optional<Misfit> FindMisfit(const Collective& collective, Membership membership) {
  const auto is_outside = [&](int rank) { return rank < 0 || rank >= membership.group_size; };
  const auto outside = [&](Rule rule, std::string_view role, int rank) {
    return Misfit{rule, fmt::format("{}: {} {} is outside a group of {}", ToString(collective.kind),
                                    role, rank, Counted(membership.group_size, "rank"))};
  };
  if (collective.root && is_outside(*collective.root)) {
    return outside(Rule::kRootOutsideGroup, "root", *collective.root);
  }
  if (collective.peer && is_outside(*collective.peer)) {
    return outside(Rule::kPeerOutsideGroup, "peer", *collective.peer);
  }
  if (!BuffersFit(collective, membership)) {
    return Misfit{
        Rule::kBufferSizes,
        fmt::format("{}: inputs of {} elements and outputs of {} do not fit each other "
                    "in a group of {}",
                    ToString(collective.kind), FormatList(collective.in_numel),
                    FormatList(collective.out_numel), Counted(membership.group_size, "rank"))};
  }
  if (Describe(collective.kind).inputs.part != Part::kSplit) return std::nullopt;
  auto misfit =
      CheckSplits("input", collective.in_splits, collective.in_rows, membership.group_size);
  return misfit ? misfit
                : CheckSplits("output", collective.out_splits, collective.out_rows,
                              membership.group_size);
}

std::vector<Slice> InputsSentTo(const Collective& collective, Membership membership, int member) {
  return PartOf(member, collective, membership, /*of_inputs=*/true);
}

std::vector<Slice> OutputsReceivedFrom(const Collective& collective, Membership membership,
                                       int member) {
  return PartOf(member, collective, membership, /*of_inputs=*/false);
}

void SetSplitsFromLists(Collective& call) {
  if (Describe(call.kind).inputs.part != Part::kSplit) return;
  call.in_splits = call.in_numel;
  call.out_splits = call.out_numel;
  call.in_numel = {call.in_rows = Sum(call.in_splits)};
  call.out_numel = {call.out_rows = Sum(call.out_splits)};
}

std::int64_t AllToAllSent(const Collective& collective, int group_size, int member) {
  if (Describe(collective.kind).inputs.part == Part::kTensor) return collective.in_numel[member];
  return SplitCount(collective.in_numel[0], collective.in_rows, collective.in_splits, group_size,
                    member);
}

std::int64_t AllToAllReceived(const Collective& collective, int group_size, int member) {
  if (Describe(collective.kind).outputs.part == Part::kTensor) return collective.out_numel[member];
  return SplitCount(collective.out_numel[0], collective.out_rows, collective.out_splits, group_size,
                    member);
}

}  // namespace et
