#ifndef ET_RULES_SHARED_ANALYSES_H_
#define ET_RULES_SHARED_ANALYSES_H_

#include <atomic>
#include <cstdint>
#include <memory>
#include <mutex>
#include <random>
#include <unordered_map>

#include "et/rules/rank_analysis.h"

namespace et {

// Summarises the ranks of one job, on any threads. Traces that differ only in their groups, roots
// and peers have one plan, since the planner reads none of those. So only the first of them is
// planned, and each other has just its calls read.
class SharedAnalyses {
 public:
  explicit SharedAnalyses(const PlanOptions& options) : options_(options) {}

  // What AnalyzeRank gives, less the plan.
  Result<RankSummary> Summarize(const RankPaths& paths, const ProgressCallback& on_progress = {});

  int shared() const { return shared_; }  // The ranks that needed no plan of their own.

 private:
  struct Known {
    std::uint64_t calls_digest = 0;
    RankSummary summary;
  };

  std::shared_ptr<const Known> Find(std::uint64_t nodes_digest);
  void Remember(std::uint64_t nodes_digest, const RankAnalysis& analysis);

  const PlanOptions& options_;
  // Unknown to whoever wrote the files, who therefore cannot make two digests collide.
  const std::uint64_t key_ = HashOf(std::random_device()(), std::random_device()()) | 1U;
  std::atomic<int> shared_ = 0;
  std::mutex lock_;
  std::unordered_map<std::uint64_t, std::shared_ptr<const Known>> known_;
};

}  // namespace et

#endif  // ET_RULES_SHARED_ANALYSES_H_
