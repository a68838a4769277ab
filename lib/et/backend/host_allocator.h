#pragma once

#include <c10/util/Exception.h>

#include <cstddef>

namespace et {

// The host had no memory for a tensor. LibTorch throws a plain c10::Error for that, which only its
// wording tells from an operator's refusal.
struct HostMemoryError : c10::Error {
  explicit HostMemoryError(const c10::Error& error) : c10::Error(error) {}
};

// From now on this process's CPU allocator throws that type.
void TypeHostMemoryErrors();

// From now on it also zeroes what it allocates, so that what an operator leaves unwritten is the
// same in every run.
void ZeroHostAllocations();

// From now on it keeps large tensors in a TensorHeap while that has room. The first call counts.
void PackHostAllocations(std::size_t capacity);

// Those in use, there and in the C heap.
std::size_t AllocatedHostBytes();

}  // namespace et
