#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <mutex>
#include <set>
#include <utility>

namespace et {

// A heap for large tensors alone. In glibc's, small objects settle between them, and a freed block
// is too short for an aligned one of the same size. Any thread may call it.
class TensorHeap {
 public:
  // Reserves addresses only. Pages come as they are first used, and stay.
  explicit TensorHeap(std::size_t capacity);
  TensorHeap(const TensorHeap&) = delete;
  TensorHeap& operator=(const TensorHeap&) = delete;
  ~TensorHeap();

  // From the smallest hole that fits. Null if none does.
  void* Allocate(std::size_t bytes);
  bool Owns(const void* data) const;
  void Free(void* data);
  std::size_t used_bytes() const { return used_bytes_; }

 private:
  std::byte* begin_ = nullptr;
  std::size_t capacity_ = 0;
  std::atomic<std::size_t> used_bytes_ = 0;
  std::mutex mutex_;
  std::map<std::byte*, std::byte*> blocks_;             // Those in use, from beginning to end.
  std::set<std::pair<std::size_t, std::byte*>> holes_;  // By size.
};

}  // namespace et
