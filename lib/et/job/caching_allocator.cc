#include "et/job/caching_allocator.h"

#include <algorithm>
#include <iterator>
#include <utility>

namespace et {
namespace {

// The sizes of c10/core/AllocatorConfig.h.
constexpr std::int64_t kSmallestBlock = 512;
constexpr std::int64_t kLargestSmallBlock = 1 << 20;
constexpr std::int64_t kSmallSegment = 2 << 20;
constexpr std::int64_t kSharedSegment = 20 << 20;
constexpr std::int64_t kSmallestOwnSegment = 10 << 20;

std::int64_t RoundedUp(std::int64_t bytes, std::int64_t unit) {
  return (bytes + unit - 1) / unit * unit;
}

}  // namespace

void CachingAllocator::Statistic::Add(std::int64_t amount) {
  current += amount;
  peak = std::max(peak, current);
  (amount > 0 ? allocated : freed) += std::abs(amount);
}

void CachingAllocator::Count(ByPool& statistic, const Kind& kind, std::int64_t amount) {
  statistic[0].Add(amount);
  statistic[kind.is_small ? 1 : 2].Add(amount);
}

void CachingAllocator::SetCached(Blocks::iterator block, bool is_cached) {
  const auto& [address, own] = *block;
  if (is_cached) {
    cached_.emplace(own.kind, own.bytes, address);
  } else {
    cached_.erase({own.kind, own.bytes, address});
  }
  if (own.bytes == own.segment_bytes) return;
  Count(statistics_.inactive_split, own.kind, is_cached ? 1 : -1);
  Count(statistics_.inactive_split_bytes, own.kind, is_cached ? own.bytes : -own.bytes);
}

CachingAllocator::Blocks::iterator CachingAllocator::NewSegment(const Kind& kind,
                                                                std::int64_t bytes) {
  const std::int64_t size = kind.is_small                 ? kSmallSegment
                            : bytes < kSmallestOwnSegment ? kSharedSegment
                                                          : RoundedUp(bytes, kSmallSegment);
  const auto fits = [&] { return statistics_.reserved_bytes[0].current + size <= capacity_; };
  if (!fits()) {
    ++statistics_.retries;
    EmptyCache();
    if (!fits()) ++statistics_.refusals;
  }
  Count(statistics_.segment, kind, 1);
  Count(statistics_.reserved_bytes, kind, size);
  // The gap keeps the blocks of two segments from being merged.
  const std::int64_t address = std::exchange(next_address_, next_address_ + size + kSmallestBlock);
  return blocks_.emplace_hint(blocks_.end(), address, Block{kind, size, size});
}

std::int64_t CachingAllocator::Allocate(const Request& request) {
  const std::int64_t requested = std::max<std::int64_t>(request.bytes, 1);
  const std::int64_t bytes = RoundedUp(requested, kSmallestBlock);
  const Kind kind = {request.graph_pool, bytes <= kLargestSmallBlock, request.stream};
  const auto best = cached_.lower_bound({kind, bytes, 0});
  const bool is_cached = best != cached_.end() && std::get<0>(*best) == kind;
  const auto found = is_cached ? blocks_.find(std::get<2>(*best)) : NewSegment(kind, bytes);
  if (is_cached) SetCached(found, false);
  auto& [address, block] = *found;
  const std::int64_t rest = block.bytes - bytes;
  if (kind.is_small ? rest > 0 : rest > kLargestSmallBlock) {
    block.bytes = bytes;
    const Block remainder = {kind, rest, block.segment_bytes};
    SetCached(blocks_.emplace_hint(std::next(found), address + bytes, remainder), true);
  }
  block.requested_bytes = requested;
  Count(statistics_.allocation, kind, 1);
  Count(statistics_.allocated_bytes, kind, block.bytes);
  Count(statistics_.requested_bytes, kind, requested);
  return address;
}

void CachingAllocator::Free(std::int64_t address) {
  auto freed = blocks_.find(address);
  Block& block = freed->second;
  Count(statistics_.allocation, block.kind, -1);
  Count(statistics_.allocated_bytes, block.kind, -block.bytes);
  Count(statistics_.requested_bytes, block.kind, -std::exchange(block.requested_bytes, 0));
  const auto can_merge = [&](Blocks::iterator first, Blocks::iterator second) {
    return second != blocks_.end() && first->first + first->second.bytes == second->first &&
           first->second.requested_bytes == 0 && second->second.requested_bytes == 0;
  };
  if (const auto next = std::next(freed); can_merge(freed, next)) {
    SetCached(next, false);
    block.bytes += next->second.bytes;
    blocks_.erase(next);
  }
  if (freed != blocks_.begin() && can_merge(std::prev(freed), freed)) {
    SetCached(--freed, false);
    freed->second.bytes += block.bytes;
    blocks_.erase(address);
  }
  SetCached(freed, true);
}

void CachingAllocator::EmptyCache() {
  std::erase_if(cached_, [&](const auto& entry) {
    const auto& [kind, bytes, address] = entry;
    if (holders_.contains(kind.graph_pool) || bytes != blocks_.at(address).segment_bytes) {
      return false;
    }
    Count(statistics_.segment, kind, -1);
    Count(statistics_.reserved_bytes, kind, -bytes);
    blocks_.erase(address);
    return true;
  });
}

void CachingAllocator::ReleasePool(std::int64_t pool) {
  if (--holders_[pool] <= 0) holders_.erase(pool);
}

template <typename Change>
void CachingAllocator::ChangeEach(const Change& change) {
  Statistics& all = statistics_;
  for (ByPool* const pools :
       {&all.allocation, &all.segment, &all.inactive_split, &all.allocated_bytes,
        &all.reserved_bytes, &all.inactive_split_bytes, &all.requested_bytes}) {
    std::ranges::for_each(*pools, change);
  }
}

void CachingAllocator::ResetPeaks() {
  ChangeEach([](Statistic& each) { each.peak = each.current; });
}

void CachingAllocator::ResetTotals() {
  ChangeEach([](Statistic& each) { each.allocated = each.freed = 0; });
  statistics_.retries = statistics_.refusals = 0;
}

}  // namespace et
