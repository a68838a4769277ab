#include "et/backend/host_allocator.h"

#include <c10/core/CPUAllocator.h>

namespace et {
namespace {

class TypedAllocator final : public c10::Allocator {
 public:
  TypedAllocator() { c10::SetCPUAllocator(this); }

  c10::DataPtr allocate(std::size_t bytes) override {
    try {
      return real_->allocate(bytes);
    } catch (const c10::Error& error) {
      throw HostMemoryError(error);
    }
  }
  c10::DeleterFnPtr raw_deleter() const override { return real_->raw_deleter(); }
  void copy_data(void* to, const void* from, std::size_t bytes) const override {
    real_->copy_data(to, from, bytes);
  }

 private:
  c10::Allocator* real_ = c10::GetCPUAllocator();
};

}  // namespace

void TypeHostMemoryErrors() {
  [[maybe_unused]] static const auto* const kAllocator =
      new TypedAllocator();  // Tensors outlive main.
}

}  // namespace et
