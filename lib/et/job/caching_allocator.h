#pragma once

#include <array>
#include <cstdint>
#include <map>
#include <set>
#include <tuple>

namespace et {

// A model of PyTorch's CUDA caching allocator, with or without expandable segments. It keeps the
// books of one GPU, and owns no memory.
class CachingAllocator {
 public:
  struct Statistic {
    std::int64_t current = 0;
    std::int64_t peak = 0;
    std::int64_t allocated = 0;
    std::int64_t freed = 0;

    void Add(std::int64_t amount);
  };

  // As in torch.cuda.memory_stats(), each is kept for all blocks, the small ones and the large
  // ones.
  using ByPool = std::array<Statistic, 3>;
  struct Statistics {
    ByPool allocation;
    ByPool segment;
    ByPool inactive_split;
    ByPool allocated_bytes;
    ByPool reserved_bytes;
    ByPool inactive_split_bytes;
    ByPool requested_bytes;
    std::int64_t retries = 0;
    // The requests that a GPU would have refused. The model grants them, so that the peak is known.
    std::int64_t refusals = 0;
  };

  struct Request {
    std::int64_t bytes = 0;
    std::int64_t stream = 0;
    std::int64_t graph_pool = 0;  // The private pool of a CUDA graph that is being captured, or 0.
  };

  // Which segment serves a request if free blocks of the same size fit it. PyTorch 2.10 takes the
  // lowest address, and new segments usually lie lower.
  enum class Ties : std::uint8_t { kOldest, kNewest };

  explicit CachingAllocator(std::int64_t capacity, bool is_expandable = false,
                            Ties ties = Ties::kOldest)
      : capacity_(capacity), is_expandable_(is_expandable), ties_(ties) {}

  std::int64_t Allocate(const Request& request);  // Returns the block's address.
  void Free(std::int64_t address);
  void EmptyCache();

  // While a graph holds a pool, its free segments stay reserved.
  void HoldPool(std::int64_t pool) { ++holders_[pool]; }
  void ReleasePool(std::int64_t pool);

  const Statistics& statistics() const { return statistics_; }
  void ResetPeaks();
  void ResetTotals();

 private:
  // A block can only serve requests of its own kind.
  struct Kind {
    std::int64_t graph_pool = 0;
    bool is_small = false;
    std::int64_t stream = 0;

    auto operator<=>(const Kind&) const = default;
  };

  struct Block {
    Kind kind;
    std::int64_t bytes = 0;
    std::int64_t segment_bytes = 0;
    std::int64_t requested_bytes = 0;  // 0 if the block is free.
    bool is_mapped = true;  // False for the addresses of an expandable segment that have no pages.
  };
  using Blocks = std::map<std::int64_t, Block>;  // By address.

  Blocks::iterator NewSegment(const Kind& kind, std::int64_t bytes);
  Blocks::iterator Expand(const Kind& kind, std::int64_t bytes);
  Blocks::iterator FindCached(const Kind& kind, std::int64_t bytes);
  Blocks::iterator Split(Blocks::iterator block, std::int64_t bytes);
  Blocks::iterator Merge(Blocks::iterator block);
  void Unmap(Blocks::iterator block);
  bool IsFollowedByFree(Blocks::const_iterator block) const;
  void MakeRoom(std::int64_t bytes);
  void SetCached(Blocks::iterator block, bool is_cached);
  static void Count(ByPool& statistic, const Kind& kind, std::int64_t amount);
  template <typename Change>
  void ChangeEach(const Change& change);

  std::int64_t capacity_;
  bool is_expandable_;
  Ties ties_;
  std::int64_t next_address_ = 0;
  Blocks blocks_;
  std::set<std::tuple<Kind, std::int64_t, std::int64_t>> cached_;  // With its size and address.
  std::set<std::pair<Kind, std::int64_t>> unmapped_;               // With its address.
  std::map<std::int64_t, int> holders_;
  Statistics statistics_;
};

}  // namespace et
