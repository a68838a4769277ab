#include "et/backend/host_allocator.h"

#include <c10/core/CPUAllocator.h>
#include <malloc.h>

#include <atomic>
#include <cstring>

#include "et/backend/tensor_heap.h"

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
  static auto* const kAllocator = new HostAllocator();  // Tensors outlive main.
  return *kAllocator;
}

}  // namespace

void InstallHostAllocator() { TheAllocator(); }

void ZeroHostAllocations() { TheAllocator().Zero(); }

void PackHostAllocations(std::size_t capacity) { TheAllocator().Pack(capacity); }

std::size_t AllocatedHostBytes() {
  const auto heap = mallinfo2();
  return heap.uordblks + heap.hblkhd + TheAllocator().PackedBytes();
}

}  // namespace et
