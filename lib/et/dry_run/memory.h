#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Allocator.h>

#include <cstdint>

namespace et::dry_run {

// Returns an allocator of zeroed host memory. A large block has a unique address and
// can be read, but uses no physical memory until it is written.
c10::Allocator* UnbackedAllocator();
inline constexpr std::uint8_t kHighestAllocatorPriority = 255;

// Kernels run only on tensors of up to this many elements. The limit for integers is higher,
// because control flow often depends on them.
inline constexpr std::int64_t kMaxRealFloats = std::int64_t{1} << 16;
inline constexpr std::int64_t kMaxRealIntegers = std::int64_t{1} << 22;
// A row of bytes may be a pickled object, so it is copied and sent up to this size.
inline constexpr std::int64_t kMaxRealBytes = std::int64_t{1} << 28;

bool MayBePickled(const at::Tensor& tensor);
bool IsIntegerOrBool(c10::ScalarType type);
bool IsLarge(const at::Tensor& tensor);

// A storage is unknown once it holds any value that the dry run did not really compute or receive.
bool HasUnknownStorage(const c10::TensorImpl& tensor);
inline bool IsUnknown(const at::Tensor& tensor) {
  return HasUnknownStorage(*tensor.unsafeGetTensorImpl());
}
void MarkUnknown(const at::Tensor& tensor);
// Call after writing known values to all of `tensor`. If it spans its storage, that becomes known.
void MarkOverwritten(const at::Tensor& tensor);

// No memory is really pinned, but DDP checks that what it asked to be pinned is.
void MarkPinned(const at::Tensor& tensor);
bool IsPinned(const void* data);

// Returns a CPU tensor that aliases the memory of `tensor` without keeping that memory alive. It is
// the only way to a CUDA tensor's elements.
at::Tensor OnHost(const at::Tensor& tensor);

}  // namespace et::dry_run
