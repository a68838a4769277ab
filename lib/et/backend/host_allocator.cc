#include "et/backend/host_allocator.h"

#include <c10/core/CPUAllocator.h>

#include <atomic>
#include <cstring>

namespace et {
namespace {

class TypedAllocator final : public c10::Allocator {
 public:
  TypedAllocator() { c10::SetCPUAllocator(this); }

  c10::DataPtr allocate(std::size_t bytes) override {
    try {
      c10::DataPtr data = real_->allocate(bytes);
      if (zeroes_ && bytes > 0) std::memset(data.get(), 0, bytes);
      return data;
    } catch (const c10::Error& error) {
      throw HostMemoryError(error);
    }
  }
  c10::DeleterFnPtr raw_deleter() const override { return real_->raw_deleter(); }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    real_->copy_data(to, from, bytes);
  }

  void Zero() { zeroes_ = true; }

 private:
  std::atomic<bool> zeroes_ = false;
  c10::Allocator* real_ = c10::GetCPUAllocator();
};

TypedAllocator& Allocator() {
  static auto* const kAllocator = new TypedAllocator();  // Tensors outlive main.
  return *kAllocator;
}

}  // namespace

void TypeHostMemoryErrors() { Allocator(); }

void ZeroHostAllocations() { Allocator().Zero(); }

}  // namespace et
