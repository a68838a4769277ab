#include "et/comm/collective.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "et/base/numbers.h"
#include "et/base/text.h"

namespace et {
namespace {

using enum CollectiveKind;

constexpr auto kReductionNames =
    std::to_array<std::string_view>({"sum", "avg", "product", "min", "max", "band", "bor", "bxor"});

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
  // Inputs may differ between ranks: only a scatter's root has any, and all_gather may be uneven.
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

}  // namespace et
