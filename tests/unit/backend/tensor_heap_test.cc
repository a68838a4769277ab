#include "et/backend/host_allocator.h"

#include <c10/core/CPUAllocator.h>
#include <gtest/gtest.h>

#include <cstdint>
#include <cstring>
#include <map>
#include <random>

#include "et/backend/device.h"

namespace et {
namespace {

TEST(TensorHeap, TakesTheSmallestHoleThatFits) {
  TensorHeap heap(1 << 20);
  void* const wide = heap.Allocate(4096);
  heap.Allocate(1);
  void* const narrow = heap.Allocate(1024);
  heap.Allocate(1);
  heap.Free(wide);
  heap.Free(narrow);
  EXPECT_EQ(heap.Allocate(1024), narrow);
  EXPECT_EQ(heap.Allocate(1024), wide);
}

TEST(TensorHeap, RefusesWhatDoesNotFit) {
  TensorHeap heap(4096);
  EXPECT_EQ(heap.Allocate(SIZE_MAX), nullptr);
  EXPECT_TRUE(heap.Owns(heap.Allocate(4096)));
  EXPECT_EQ(heap.Allocate(1), nullptr);
  EXPECT_FALSE(heap.Owns(&heap));
  EXPECT_EQ(TensorHeap(SIZE_MAX / 2).Allocate(1), nullptr);
}

TEST(TensorHeap, KeepsBlocksApartAndAlignedAndJoinsTheirHoles) {
  constexpr std::size_t kCapacity = 1 << 20;
  TensorHeap heap(kCapacity);
  std::map<char*, std::size_t> live;
  std::minstd_rand random(1);  // NOLINT(bugprone-random-generator-seed): a failure must repeat.
  for (int turn = 0; turn < 5000; ++turn) {
    const std::size_t bytes = 1 + (random() % 5000);
    auto* const data = static_cast<char*>(heap.Allocate(bytes));
    ASSERT_NE(data, nullptr);
    ASSERT_EQ(reinterpret_cast<std::uintptr_t>(data) % 64, 0);
    const auto next = live.lower_bound(data);
    ASSERT_TRUE(next == live.end() || data + bytes <= next->first);
    ASSERT_TRUE(next == live.begin() || std::prev(next)->first + std::prev(next)->second <= data);
    live.emplace(data, bytes);
    if (live.size() < 100) continue;
    const auto freed = std::next(live.begin(), static_cast<int>(random() % live.size()));
    heap.Free(freed->first);
    live.erase(freed);
  }
  for (const auto& [data, bytes] : live) heap.Free(data);
  EXPECT_NE(heap.Allocate(kCapacity), nullptr);
}

TEST(TensorHeap, ServesTheCpuAllocatorUntilItIsFull) {
  constexpr std::size_t kBytes = 1 << 20;
  PackHostAllocations(2 * kBytes);
  c10::Allocator& allocator = *c10::GetCPUAllocator();
  const c10::DataPtr first = allocator.allocate(kBytes);
  void* const second = allocator.raw_allocate(kBytes);  // As oneDNN's buffers are.
  EXPECT_EQ(second, static_cast<char*>(first.get()) + kBytes);
  void* const beyond = allocator.raw_allocate(kBytes);
  std::memset(beyond, 1, kBytes);
  allocator.raw_deallocate(beyond);
  allocator.raw_deallocate(second);
  EXPECT_EQ(allocator.allocate(kBytes).get(), second);
}

TEST(TensorHeap, CountsTowardsTheCpusAllocatedBytes) {
  constexpr std::int64_t kBytes = 1 << 20;
  PackHostAllocations(2 * kBytes);
  const CpuDevice device;
  const std::int64_t before = device.AllocatedBytes();
  c10::DataPtr data = c10::GetCPUAllocator()->allocate(kBytes);
  EXPECT_NEAR(device.AllocatedBytes() - before, kBytes, 4096);
  data.clear();
  EXPECT_NEAR(device.AllocatedBytes() - before, 0, 4096);
}

}  // namespace
}  // namespace et
