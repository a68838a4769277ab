#pragma once

#include <ATen/core/Tensor.h>

#include <cstdint>
#include <optional>

// A checkpoint or a pickle holds only a tensor's bytes, and a dry run leaves those of a large
// tensor at zero. So that its history comes back with it, the history is spelled out in its first
// bytes. Each bit is the lowest of its word, so the floats stay next to zero.
namespace et::dry_run {

// Does nothing unless the tensor's storage is on the host, and holds only placeholders.
void StampHistory(const at::Tensor& tensor, std::uint64_t history);

// The stamp on the tensor's storage, which must be readable.
std::optional<std::uint64_t> StampedHistory(const at::Tensor& tensor);

}  // namespace et::dry_run
