#include "et/dry_run/history_stamp.h"

#include <c10/core/CPUAllocator.h>

#include <algorithm>
#include <array>
#include <cstring>

#include "et/dry_run/memory.h"

namespace et::dry_run {
namespace {

constexpr std::uint64_t kMark = 0x9e3779b97f4a7c15;
using Stamp = std::array<std::uint64_t, 128>;  // A word for each bit of the mark and the history.

// Empty if the storage is small, or begins with anything but zeros or a stamp.
std::optional<Stamp> ReadStamp(const c10::Storage& storage) {
  if (storage.nbytes() < kMaxRealFloats) return std::nullopt;
  Stamp stamp;
  std::memcpy(stamp.data(), storage.data(), sizeof stamp);
  return std::ranges::max(stamp) <= 1 ? std::optional(stamp) : std::nullopt;
}

}  // namespace

void StampHistory(const at::Tensor& tensor, std::uint64_t history) {
  // torch.save fetches a GPU's storage as bytes.
  const bool may_be_weights =
      tensor.scalar_type() == c10::kByte || (tensor.is_floating_point() && IsLarge(tensor));
  if (!tensor.is_cpu() || !may_be_weights || !IsUnknown(tensor)) return;
  const c10::Storage& storage = tensor.storage();
  // Other memory may be a file's or NumPy's. torch.UntypedStorage uses the default allocator.
  const c10::DeleterFnPtr deleter = storage.data_ptr().get_deleter();
  if (deleter != UnbackedAllocator()->raw_deleter() &&
      deleter != c10::GetDefaultCPUAllocator()->raw_deleter()) {
    return;
  }
  std::optional<Stamp> stamp = ReadStamp(storage);
  if (!stamp) return;
  for (std::size_t bit = 0; bit < 64; ++bit) {
    (*stamp)[bit] = (kMark >> bit) & 1U;
    (*stamp)[64 + bit] = (history >> bit) & 1U;
  }
  std::memcpy(storage.mutable_data(), stamp->data(), sizeof *stamp);
}

std::optional<std::uint64_t> StampedHistory(const at::Tensor& tensor) {
  const std::optional<Stamp> stamp = ReadStamp(tensor.storage());
  if (!stamp) return std::nullopt;
  std::uint64_t mark = 0;
  std::uint64_t history = 0;
  for (std::size_t bit = 0; bit < 64; ++bit) {
    mark |= (*stamp)[bit] << bit;
    history |= (*stamp)[64 + bit] << bit;
  }
  return mark == kMark ? std::optional(history) : std::nullopt;
}

}  // namespace et::dry_run
