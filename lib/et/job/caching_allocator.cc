#include "et/job/caching_allocator.h"

#include <algorithm>
#include <iterator>
#include <utility>
#include <vector>

namespace et {
namespace {

// The sizes of c10/core/AllocatorConfig.h.
constexpr std::int64_t kSmallestBlock = 512;
constexpr std::int64_t kLargestSmallBlock = 1 << 20;
constexpr std::int64_t kSmallSegment = 2 << 20;
constexpr std::int64_t kSharedSegment = 20 << 20;
constexpr std::int64_t kSmallestOwnSegment = 10 << 20;
// Of an expandable segment. PyTorch takes a little more than the GPU has.
constexpr std::int64_t kAddressRange = std::int64_t{1} << 40;

std::int64_t PageOf(bool is_small) { return is_small ? kSmallSegment : kSharedSegment; }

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
  if (!own.is_mapped) {
    is_cached ? void(unmapped_.emplace(own.kind, address))
              : void(unmapped_.erase({own.kind, address}));
    return;
  }
  if (is_cached) {
    cached_.emplace(own.kind, own.bytes, address);
  } else {
    cached_.erase({own.kind, own.bytes, address});
  }
  if (is_expandable_ || own.bytes == own.segment_bytes) return;
  Count(statistics_.inactive_split, own.kind, is_cached ? 1 : -1);
  Count(statistics_.inactive_split_bytes, own.kind, is_cached ? own.bytes : -own.bytes);
}

bool CachingAllocator::IsFollowedByFree(Blocks::const_iterator block) const {
  const auto next = std::next(block);
  return next != blocks_.end() && block->first + block->second.bytes == next->first &&
         next->second.requested_bytes == 0;
}

// Cuts `block`, which is not cached, after `bytes`. Returns the rest, which is not cached either.
CachingAllocator::Blocks::iterator CachingAllocator::Split(Blocks::iterator block,
                                                           std::int64_t bytes) {
  Block rest = block->second;
  rest.bytes -= bytes;
  block->second.bytes = bytes;
  return blocks_.emplace_hint(std::next(block), block->first + bytes, rest);
}

// Joins a free block that is not cached with its free neighbours. The result is not cached.
CachingAllocator::Blocks::iterator CachingAllocator::Merge(Blocks::iterator block) {
  const auto joins_next = [&](Blocks::iterator first) {
    return IsFollowedByFree(first) && first->second.requested_bytes == 0 &&
           first->second.is_mapped == std::next(first)->second.is_mapped;
  };
  const auto join = [&] {
    block->second.bytes += std::next(block)->second.bytes;
    blocks_.erase(std::next(block));
  };
  if (joins_next(block)) {
    SetCached(std::next(block), false);
    join();
  }
  if (block != blocks_.begin() && joins_next(std::prev(block))) {
    SetCached(--block, false);
    join();
  }
  return block;
}

void CachingAllocator::MakeRoom(std::int64_t bytes) {
  const auto fits = [&] { return bytes <= capacity_ - statistics_.reserved_bytes[0].current; };
  if (fits()) return;
  ++statistics_.retries;
  EmptyCache();
  if (!fits()) ++statistics_.refusals;
}

CachingAllocator::Blocks::iterator CachingAllocator::NewSegment(const Kind& kind,
                                                                std::int64_t bytes) {
  // The gap keeps the blocks of two segments from being merged.
  std::int64_t address = std::exchange(next_address_, next_address_ + bytes + kSharedSegment);
  if (ties_ == Ties::kNewest) address = (std::int64_t{1} << 62) - next_address_;
  return blocks_.emplace_hint(blocks_.end(), address, Block{kind, bytes, bytes});
}

// Gives pages to the first run of free addresses that is long enough.
CachingAllocator::Blocks::iterator CachingAllocator::Expand(const Kind& kind, std::int64_t bytes) {
  const auto find_run = [&] {
    for (auto at = unmapped_.lower_bound({kind, 0}); at != unmapped_.end() && at->first == kind;
         ++at) {
      auto first = blocks_.find(at->second);
      if (first != blocks_.begin() && std::prev(first)->second.requested_bytes == 0 &&
          IsFollowedByFree(std::prev(first))) {
        --first;
      }
      auto last = first;
      while (IsFollowedByFree(last)) ++last;
      if (last->first + last->second.bytes - first->first >= bytes) return first;
    }
    const auto made = NewSegment(kind, RoundedUp(std::max(bytes, kAddressRange), kSharedSegment));
    made->second.is_mapped = false;
    SetCached(made, true);
    return made;
  };
  const Block nearest = find_run()->second;
  MakeRoom(RoundedUp(bytes - (nearest.is_mapped ? nearest.bytes : 0), PageOf(kind.is_small)));
  auto block = find_run();
  while (!block->second.is_mapped || block->second.bytes < bytes) {
    const auto pages = block->second.is_mapped ? std::next(block) : block;
    const std::int64_t size =
        RoundedUp(bytes - (pages->first - block->first), PageOf(kind.is_small));
    SetCached(pages, false);
    if (size < pages->second.bytes) SetCached(Split(pages, size), true);
    pages->second.is_mapped = true;
    Count(statistics_.reserved_bytes, kind, pages->second.bytes);
    SetCached(block = Merge(pages), true);
  }
  return block;
}

// The best fit, but a block that could grow is kept for a larger request.
CachingAllocator::Blocks::iterator CachingAllocator::FindCached(const Kind& kind,
                                                                std::int64_t bytes) {
  const auto room_of = [&](Blocks::iterator block) {
    return block->second.bytes + (IsFollowedByFree(block) ? std::next(block)->second.bytes : 0);
  };
  auto best = blocks_.end();
  for (auto at = cached_.lower_bound({kind, bytes, 0});
       at != cached_.end() && std::get<0>(*at) == kind; ++at) {
    const auto block = blocks_.find(std::get<2>(*at));
    if (best != blocks_.end() && room_of(block) >= room_of(best)) break;
    best = block;
  }
  return best;
}

std::int64_t CachingAllocator::Allocate(const Request& request) {
  const std::int64_t requested = std::max<std::int64_t>(request.bytes, 1);
  const std::int64_t bytes = RoundedUp(requested, kSmallestBlock);
  const Kind kind = {request.graph_pool, bytes <= kLargestSmallBlock, request.stream};
  auto found = FindCached(kind, bytes);
  if (found == blocks_.end() && is_expandable_) found = Expand(kind, bytes);
  if (found != blocks_.end()) {
    SetCached(found, false);
  } else {
    const std::int64_t size =
        bytes < kSmallestOwnSegment ? PageOf(kind.is_small) : RoundedUp(bytes, kSmallSegment);
    MakeRoom(size);
    Count(statistics_.segment, kind, 1);
    Count(statistics_.reserved_bytes, kind, size);
    found = NewSegment(kind, size);
  }
  auto& [address, block] = *found;
  if (block.bytes - bytes > (kind.is_small || is_expandable_ ? 0 : kLargestSmallBlock)) {
    SetCached(Split(found, bytes), true);
  }
  block.requested_bytes = requested;
  Count(statistics_.allocation, kind, 1);
  Count(statistics_.allocated_bytes, kind, block.bytes);
  Count(statistics_.requested_bytes, kind, requested);
  return address;
}

void CachingAllocator::Free(std::int64_t address) {
  const auto freed = blocks_.find(address);
  Block& block = freed->second;
  Count(statistics_.allocation, block.kind, -1);
  Count(statistics_.allocated_bytes, block.kind, -block.bytes);
  Count(statistics_.requested_bytes, block.kind, -std::exchange(block.requested_bytes, 0));
  SetCached(Merge(freed), true);
}

// Releases the whole pages of a cached block.
void CachingAllocator::Unmap(Blocks::iterator block) {
  const std::int64_t page = PageOf(block->second.kind.is_small);
  const std::int64_t begin = RoundedUp(block->first, page);
  const std::int64_t bytes = ((block->first + block->second.bytes) / page * page) - begin;
  if (bytes <= 0) return;
  SetCached(block, false);
  if (begin > block->first) {
    block = Split(block, begin - block->first);
    SetCached(std::prev(block), true);
  }
  if (bytes < block->second.bytes) SetCached(Split(block, bytes), true);
  block->second.is_mapped = false;
  Count(statistics_.reserved_bytes, block->second.kind, -bytes);
  SetCached(Merge(block), true);
}

void CachingAllocator::EmptyCache() {
  for (const auto& [kind, bytes, address] : std::vector(cached_.begin(), cached_.end())) {
    const auto block = blocks_.find(address);
    if (holders_.contains(kind.graph_pool)) continue;
    if (is_expandable_) {
      Unmap(block);
    } else if (bytes == block->second.segment_bytes) {
      SetCached(block, false);
      Count(statistics_.segment, kind, -1);
      Count(statistics_.reserved_bytes, kind, -bytes);
      blocks_.erase(block);
    }
  }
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
