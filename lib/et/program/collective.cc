#include "et/program/collective.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "et/base/limits.h"
#include "et/base/numbers.h"
#include "et/base/text.h"

namespace et {
namespace {

using enum CollectiveKind;

constexpr auto kReductionNames =
    std::to_array<std::string_view>({"sum", "avg", "product", "min", "max", "band", "bor", "bxor"});

std::int64_t MemberAt(const RecordedGroup& group, int position) {
  return group.start.value_or(0) + (std::int64_t{group.stride.value_or(1)} * position);
}

}  // namespace

std::string_view ToString(Reduction reduction) {
  return kReductionNames.at(static_cast<int>(reduction));
}

std::optional<Reduction> ParseReduction(std::string_view name) {
  const auto* found = std::ranges::find(kReductionNames, Lowercase(name));
  if (found == kReductionNames.end()) return std::nullopt;
  return static_cast<Reduction>(found - kReductionNames.begin());
}

void Collective::SetDTypes(std::vector<DType> dtypes) {
  if (dtypes.empty()) return;
  dtype = dtypes.front();
  if (!MayMixDTypes(kind) || std::ranges::count(dtypes, dtype) == std::ssize(dtypes)) dtypes = {};
  mixed_dtypes = std::move(dtypes);
}

DType Collective::DTypeOf(std::size_t tensor) const {
  return tensor < mixed_dtypes.size() ? mixed_dtypes[tensor] : dtype;
}

std::int64_t Collective::BytesOf(std::span<const std::int64_t> numel) const {
  std::int64_t bytes = 0;
  for (std::size_t i = 0; i < numel.size(); ++i) {
    bytes = SaturatingAdd(bytes, SaturatingMultiply(numel[i], Describe(DTypeOf(i)).item_size));
  }
  return bytes;
}

std::int64_t Collective::Bytes() const { return std::max(BytesOf(in_numel), BytesOf(out_numel)); }

const std::vector<std::int64_t>& SharedSizes(const Collective& collective) {
  static const std::vector<std::int64_t> kNone;
  if (IsAllToAll(collective.kind)) return kNone;
  // Only the root of a scatter has inputs, and those of a list all-gather may be uneven.
  const CollectiveInfo& info = Describe(collective.kind);
  const bool inputs_vary = info.outputs.part == Route::Part::kTensor ||
                           (IsRooted(collective.kind) && info.inputs.part != Route::Part::kWhole);
  return inputs_vary ? collective.out_numel : collective.in_numel;
}

std::string ToText(const Collective& collective) {
  std::string text(ToString(collective.kind));
  if (IsBarrier(collective.kind)) return text;
  if (collective.reduction) text += fmt::format(" ({})", ToString(*collective.reduction));
  if (collective.mixed_dtypes.empty()) {
    text +=
        fmt::format(" of {}{}", Describe(collective.dtype).name, FormatList(collective.in_numel));
  } else {
    std::vector<std::string> inputs;
    inputs.reserve(collective.in_numel.size());
    for (std::size_t i = 0; i < collective.in_numel.size(); ++i) {
      inputs.push_back(
          fmt::format("{}[{}]", Describe(collective.DTypeOf(i)).name, collective.in_numel[i]));
    }
    text += fmt::format(" of [{}]", fmt::join(inputs, ", "));
  }
  if (!IsInPlace(collective.kind)) text += " into " + FormatList(collective.out_numel);
  if (collective.root) text += fmt::format(" with root {}", *collective.root);
  if (collective.peer) {
    text += fmt::format(" {} {}", collective.kind == kSend ? "to" : "from", *collective.peer);
  }
  if (collective.tag != 0) text += fmt::format(" with tag {}", collective.tag);
  return text;
}

std::optional<int> RecordedWorldSize(const RankComms& comms) {
  const auto is_plausible = [](int size) { return size > 0 && size <= kMaxRanks; };
  for (const DeclaredGroup& group : comms.groups) {
    if (group.members.empty() && is_plausible(group.size)) return group.size;
  }
  for (const Collective& collective : comms.collectives) {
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
  for (const Collective& collective : comms.collectives) {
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
  for (const Collective& collective : comms.collectives) {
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
