#pragma once

#include <ATen/core/Tensor.h>
#include <c10/core/Allocator.h>

#include <cstdint>

namespace et::dry_run {

// Its memory is the host's and starts as zeros. A large block takes only addresses until it is
// written, so a storage keeps its identity and whatever reads it still can.
c10::Allocator* UnbackedAllocator(c10::DeviceType type);

// Kernels run on tensors of up to this many elements. Integers steer a job, so more of them stay.
inline constexpr std::int64_t kMostRealFloats = std::int64_t{1} << 16;
inline constexpr std::int64_t kMostRealIntegers = std::int64_t{1} << 22;

bool IsWhole(c10::ScalarType type);  // An integer or a bool.
bool IsLarge(const at::Tensor& tensor);

// A storage is unknown once it holds anything that was not computed or received.
bool IsUnknown(const c10::TensorImpl& tensor);
inline bool IsUnknown(const at::Tensor& tensor) { return IsUnknown(*tensor.unsafeGetTensorImpl()); }
void MarkUnknown(const at::Tensor& tensor);
// All of `tensor` has been written with known values.
void MarkOverwritten(const at::Tensor& tensor);

// The same memory as a tensor of the CPU, for as long as `tensor` keeps it.
at::Tensor OnHost(const at::Tensor& tensor);

}  // namespace et::dry_run
