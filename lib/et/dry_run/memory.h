#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Allocator.h>

#include <cstdint>

namespace et::dry_run {

// Allocates zeroed host memory, for CUDA too. A large block takes only address space until it is
// written, yet it has an address of its own and can be read.
c10::Allocator* UnbackedAllocator(c10::DeviceType type);
inline constexpr std::uint8_t kHighestAllocatorPriority = 255;

// Kernels run only on tensors of up to this many elements. The limit for integers is higher,
// because control flow often depends on them.
inline constexpr std::int64_t kMaxRealFloats = std::int64_t{1} << 16;
inline constexpr std::int64_t kMaxRealIntegers = std::int64_t{1} << 22;

bool IsIntegerOrBool(c10::ScalarType type);
bool IsLarge(const at::Tensor& tensor);

// A storage is unknown once it holds any value that the dry run did not really compute or receive.
bool HasUnknownStorage(const c10::TensorImpl& tensor);
inline bool IsUnknown(const at::Tensor& tensor) {
  return HasUnknownStorage(*tensor.unsafeGetTensorImpl());
}
void MarkUnknown(const at::Tensor& tensor);
// `tensor` was overwritten with known values. If it covers its storage, that becomes known.
void MarkOverwritten(const at::Tensor& tensor);

// A CPU tensor that aliases the memory of `tensor`. It does not keep that memory alive.
at::Tensor OnHost(const at::Tensor& tensor);

}  // namespace et::dry_run
