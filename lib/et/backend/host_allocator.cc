#include "et/backend/host_allocator.h"

#include <c10/core/CPUAllocator.h>
#include <c10/core/alignment.h>
#include <malloc.h>
#include <sys/mman.h>

#include <cstring>
#include <functional>
#include <iterator>

namespace et {
namespace {

class HostAllocator;
HostAllocator& TheAllocator();

class HostAllocator final : public c10::Allocator {
 public:
  HostAllocator() { c10::SetCPUAllocator(this); }

  c10::DataPtr allocate(std::size_t bytes) override {
    try {
      c10::DataPtr data = AllocateUninitialized(bytes);
      if (zeroes_ && bytes > 0) std::memset(data.get(), 0, bytes);
      return data;
    } catch (const c10::Error& error) {
      throw HostMemoryError(error);
    }
  }
  c10::DeleterFnPtr raw_deleter() const override { return &Delete; }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    real_->copy_data(to, from, bytes);
  }

  void Zero() { zeroes_ = true; }
  void Pack(std::size_t capacity) {
    if (heap_ == nullptr) heap_ = new TensorHeap(capacity);
  }
  std::size_t PackedBytes() const { return heap_ != nullptr ? heap_.load()->used_bytes() : 0; }

 private:
  c10::DataPtr AllocateUninitialized(std::size_t bytes) {
    constexpr std::size_t kLeastPackedBytes = 32 << 10;
    TensorHeap* const heap = bytes >= kLeastPackedBytes ? heap_.load() : nullptr;
    void* const data = heap != nullptr ? heap->Allocate(bytes) : nullptr;
    if (data == nullptr) return real_->allocate(bytes);
    c10::profiledCPUMemoryReporter().New(data, bytes);
    return {data, data, &Delete, c10::kCPU};
  }
  static void Delete(void* data) {
    const HostAllocator& self = TheAllocator();
    TensorHeap* const heap = self.heap_;
    if (heap == nullptr || !heap->Owns(data)) return self.real_->raw_deleter()(data);
    c10::profiledCPUMemoryReporter().Delete(data);
    heap->Free(data);
  }

  std::atomic<TensorHeap*> heap_ = nullptr;
  std::atomic<bool> zeroes_ = false;
  c10::Allocator* real_ = c10::GetCPUAllocator();
};

HostAllocator& TheAllocator() {
  static auto* const kAllocator = new HostAllocator();  // Leaked, as tensors outlive main.
  return *kAllocator;
}

}  // namespace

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

void InstallHostAllocator() { TheAllocator(); }

void ZeroHostAllocations() { TheAllocator().Zero(); }

void PackHostAllocations(std::size_t capacity) { TheAllocator().Pack(capacity); }

std::size_t AllocatedHostBytes() {
  const auto heap = mallinfo2();
  return heap.uordblks + heap.hblkhd + TheAllocator().PackedBytes();
}

}  // namespace et
