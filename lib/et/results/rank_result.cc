#include "et/results/rank_result.h"

#include <algorithm>
#include <numeric>

namespace et {

std::optional<Timing> SummarizeIterations(const std::vector<RankResult>& ranks) {
  std::vector<double> slowest;
  for (const RankResult& rank : ranks) {
    slowest.resize(std::max(slowest.size(), rank.iteration_ms.size()));
    for (std::size_t i = 0; i < rank.iteration_ms.size(); ++i) {
      slowest[i] = std::max(slowest[i], rank.iteration_ms[i]);
    }
  }
  if (slowest.empty()) return std::nullopt;
  std::ranges::sort(slowest);
  const std::size_t count = slowest.size();
  return Timing{.mean_ms = std::reduce(slowest.begin(), slowest.end()) / static_cast<double>(count),
                .median_ms = std::midpoint(slowest[(count - 1) / 2], slowest[count / 2]),
                .min_ms = slowest.front(),
                .max_ms = slowest.back()};
}

}  // namespace et
