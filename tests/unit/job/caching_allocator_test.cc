#include "et/job/caching_allocator.h"

#include <gtest/gtest.h>

namespace et {
namespace {

constexpr std::int64_t kMebibyte = 1 << 20;

std::int64_t ReservedMebibytes(const CachingAllocator& gpu) {
  return gpu.statistics().reserved_bytes[0].current / kMebibyte;
}

TEST(CachingAllocator, EqualBlocksAreTakenFromTheOldestSegmentOrTheNewest) {
  using enum CachingAllocator::Ties;
  for (const CachingAllocator::Ties ties : {kOldest, kNewest}) {
    CachingAllocator gpu(1024 * kMebibyte, /*is_expandable=*/false, ties);
    const std::int64_t older = gpu.Allocate({32 * kMebibyte});
    const std::int64_t newer = gpu.Allocate({32 * kMebibyte});
    gpu.Free(older);
    gpu.Free(newer);
    EXPECT_EQ(gpu.Allocate({16 * kMebibyte}), ties == kOldest ? older : newer);
  }
}

TEST(CachingAllocator, BlocksAreCutFromSegmentsAndMergedAgain) {
  CachingAllocator gpu(1024 * kMebibyte);
  const std::int64_t small = gpu.Allocate({1});
  const std::int64_t first = gpu.Allocate({8 * kMebibyte});
  const std::int64_t second = gpu.Allocate({8 * kMebibyte});
  EXPECT_EQ(ReservedMebibytes(gpu), 22);
  EXPECT_EQ(gpu.statistics().allocated_bytes[1].current, 512);
  gpu.Free(first);
  gpu.EmptyCache();
  EXPECT_EQ(gpu.statistics().inactive_split_bytes[2].current, 12 * kMebibyte);
  gpu.Free(second);
  EXPECT_EQ(gpu.Allocate({19 * kMebibyte}), first);
  EXPECT_EQ(gpu.statistics().allocated_bytes[2].current, 20 * kMebibyte);
  gpu.Free(small);
  gpu.EmptyCache();
  gpu.ResetPeaks();
  EXPECT_EQ(gpu.statistics().reserved_bytes[0].peak, 20 * kMebibyte);
}

TEST(CachingAllocator, AFullGpuFreesTheBlocksOfOtherStreamsFirst) {
  CachingAllocator gpu(100 * kMebibyte);
  gpu.Free(gpu.Allocate({.bytes = 60 * kMebibyte, .stream = 1}));
  gpu.Allocate({60 * kMebibyte});
  EXPECT_EQ(gpu.statistics().retries, 1);
  EXPECT_EQ(gpu.statistics().refusals, 0);
  gpu.Allocate({60 * kMebibyte});
  EXPECT_EQ(gpu.statistics().refusals, 1);
  gpu.ResetTotals();
  EXPECT_EQ(gpu.statistics().retries, 0);
}

TEST(CachingAllocator, AnExpandableSegmentGrowsAndFillsItsHoles) {
  CachingAllocator gpu(130 * kMebibyte, /*is_expandable=*/true);
  gpu.Free(gpu.Allocate({30 * kMebibyte}));
  const std::int64_t first = gpu.Allocate({70 * kMebibyte});
  gpu.Allocate({5 * kMebibyte});
  EXPECT_EQ(ReservedMebibytes(gpu), 80);
  gpu.Free(first);
  gpu.Allocate({100 * kMebibyte});
  EXPECT_EQ(gpu.statistics().retries, 1);
  EXPECT_EQ(ReservedMebibytes(gpu), 120);
  EXPECT_EQ(gpu.statistics().refusals, 0);
  EXPECT_EQ(gpu.Allocate({65 * kMebibyte}), first);
  EXPECT_EQ(gpu.statistics().refusals, 1);
}

TEST(CachingAllocator, AGraphKeepsItsPool) {
  CachingAllocator gpu(1024 * kMebibyte);
  gpu.HoldPool(7);
  gpu.Free(gpu.Allocate({.bytes = 30 * kMebibyte, .graph_pool = 7}));
  gpu.Free(gpu.Allocate({30 * kMebibyte}));
  EXPECT_EQ(ReservedMebibytes(gpu), 60);
  gpu.EmptyCache();
  EXPECT_EQ(ReservedMebibytes(gpu), 30);
  gpu.ReleasePool(7);
  gpu.EmptyCache();
  EXPECT_EQ(ReservedMebibytes(gpu), 0);
}

}  // namespace
}  // namespace et
