#include "et/backend/tensor_heap.h"

#include <c10/core/alignment.h>
#include <sys/mman.h>

#include <functional>
#include <iterator>

namespace et {

TensorHeap::TensorHeap(std::size_t capacity) {
  void* const memory = mmap(nullptr, capacity, PROT_READ | PROT_WRITE,
                            MAP_PRIVATE | MAP_ANONYMOUS | MAP_NORESERVE, -1, 0);
  if (memory == MAP_FAILED) return;
  begin_ = static_cast<std::byte*>(memory);
  capacity_ = capacity;
  holes_.emplace(capacity_, begin_);
}

TensorHeap::~TensorHeap() {
  if (begin_ != nullptr) munmap(begin_, capacity_);
}

void* TensorHeap::Allocate(std::size_t bytes) {
  if (bytes == 0 || bytes > capacity_) return nullptr;
  bytes = (bytes + c10::gAlignment - 1) / c10::gAlignment * c10::gAlignment;
  const std::scoped_lock lock(mutex_);
  const auto hole = holes_.lower_bound({bytes, nullptr});
  if (hole == holes_.end()) return nullptr;
  const auto [size, data] = *hole;
  holes_.erase(hole);
  if (size > bytes) holes_.emplace(size - bytes, data + bytes);
  blocks_.emplace(data, data + bytes);
  used_bytes_ += bytes;
  return data;
}

bool TensorHeap::Owns(const void* data) const {
  const std::less<const void*> is_before;
  return !is_before(data, begin_) && is_before(data, begin_ + capacity_);
}

void TensorHeap::Free(void* data) {
  const std::scoped_lock lock(mutex_);
  const auto block = blocks_.find(static_cast<std::byte*>(data));
  const auto [first, last] = *block;
  used_bytes_ -= last - first;
  const auto next = blocks_.erase(block);
  std::byte* const from = next == blocks_.begin() ? begin_ : std::prev(next)->second;
  std::byte* const to = next == blocks_.end() ? begin_ + capacity_ : next->first;
  holes_.erase({first - from, from});
  holes_.erase({to - last, last});
  holes_.emplace(to - from, from);
}

}  // namespace et
