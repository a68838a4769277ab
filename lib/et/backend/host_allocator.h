#pragma once

#include <c10/util/Exception.h>

#include <atomic>
#include <cstddef>
#include <map>
#include <mutex>
#include <set>
#include <utility>

namespace et {

// A thread-safe heap for large tensors only. glibc's heap fragments under them: small objects land
// between the tensors, and a freed block is too short for an aligned block of the same size.
class TensorHeap {
 public:
  // Reserves address space only. Pages are mapped at first use and kept until destruction.
  explicit TensorHeap(std::size_t capacity);
  TensorHeap(const TensorHeap&) = delete;
  TensorHeap& operator=(const TensorHeap&) = delete;
  ~TensorHeap();

  // Allocates from the smallest free block that fits. Null if none does.
  void* Allocate(std::size_t bytes);
  bool Owns(const void* data) const;
  void Free(void* data);
  std::size_t used_bytes() const { return used_bytes_; }

 private:
  std::byte* begin_ = nullptr;
  std::size_t capacity_ = 0;
  std::atomic<std::size_t> used_bytes_ = 0;
  std::mutex mutex_;
  std::map<std::byte*, std::byte*> blocks_;             // The start and end of each block in use.
  std::set<std::pair<std::size_t, std::byte*>> holes_;  // The size and start of each free block.
};

// Thrown when the host has no memory for a tensor. LibTorch throws a plain c10::Error, which
// differs from an operator's error only in its text.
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

// Returns the bytes in use in malloc's heap plus those in PackHostAllocations' TensorHeap.
std::size_t AllocatedHostBytes();

}  // namespace et
