#pragma once

#include <c10/core/CPUAllocator.h>

#include <algorithm>
#include <memory>

namespace et {

// Wraps LibTorch's CPU allocator while this object lives.
class AllocationCounter {
 public:
  AllocationCounter() {
    allocator_.real = c10::GetCPUAllocator();
    allocator_.count = 0;
    allocator_.peak_bytes = initial_bytes_;
    c10::SetCPUAllocator(&allocator_);
  }
  AllocationCounter(const AllocationCounter&) = delete;
  AllocationCounter& operator=(const AllocationCounter&) = delete;
  ~AllocationCounter() { c10::SetCPUAllocator(allocator_.real); }

  std::int64_t count() const { return allocator_.count; }
  std::int64_t live_bytes() const { return allocator_.live_bytes - initial_bytes_; }
  std::int64_t peak_bytes() const { return allocator_.peak_bytes - initial_bytes_; }

 private:
  struct Counting : c10::Allocator {
    struct Block {
      c10::DataPtr data;
      std::int64_t bytes;
    };

    c10::DataPtr allocate(std::size_t bytes) override {
      auto* const block = new Block{real->allocate(bytes), static_cast<std::int64_t>(bytes)};
      ++count;
      peak_bytes = std::max(peak_bytes, live_bytes += block->bytes);
      return {block->data.get(), block, Free, c10::kCPU};
    }
    void copy_data(void* to, const void* from, std::size_t bytes) const override {
      default_copy_data(to, from, bytes);
    }
    static void Free(void* context) {
      const std::unique_ptr<Block> block(static_cast<Block*>(context));
      Instance().live_bytes -= block->bytes;
    }

    c10::Allocator* real = nullptr;
    std::int64_t count = 0;
    std::int64_t live_bytes = 0;
    std::int64_t peak_bytes = 0;
  };

  // Tensors point to their allocator, and may outlive the counter.
  static Counting& Instance() {
    static Counting instance;
    return instance;
  }

  Counting& allocator_ = Instance();
  const std::int64_t initial_bytes_ = allocator_.live_bytes;
};

}  // namespace et
