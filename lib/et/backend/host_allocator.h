#pragma once

#include <c10/util/Exception.h>

#include <cstddef>

namespace et {

// The host had no memory for a tensor. LibTorch throws a plain c10::Error for that, which differs
// from an operator's error only in its text.
struct HostMemoryError : c10::Error {
  explicit HostMemoryError(const c10::Error& error) : c10::Error(error) {}
};

// Wraps this process's CPU allocator so that it throws HostMemoryError.
void InstallHostAllocator();

// Zeroes all later CPU allocations, so that memory which an operator leaves unwritten is the same
// in every run.
void ZeroHostAllocations();

// Puts later large tensors in a TensorHeap while it has room. Only the first call has an effect.
void PackHostAllocations(std::size_t capacity);

// The bytes in use in that TensorHeap and in the C heap.
std::size_t AllocatedHostBytes();

}  // namespace et
