#include "et/compare/comparisons.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>

namespace et {

Findings CompareModes(const RankResult& compute, const RankResult& comm,
                      const RankResult& combined) {
  std::vector<NodeId> both;
  std::ranges::merge(compute.evidence.executed, comm.evidence.executed, std::back_inserter(both));
  const auto [apart, together] = std::ranges::mismatch(both, combined.evidence.executed);
  Findings findings;
  if (apart == both.end() && together == combined.evidence.executed.end()) return findings;
  const bool is_missing =
      together == combined.evidence.executed.end() || (apart != both.end() && *apart < *together);
  findings.Add(Rule::kModesDisagree, is_missing ? *apart : *together,
               fmt::format("the node ran in {}; combined mode ran {} nodes and the other two {}",
                           is_missing ? "compute-only or comm-only mode, but not in combined mode"
                                      : "combined mode alone",
                           combined.evidence.executed.size(), both.size()));
  return findings;
}

Findings CompareRecycling(const RankResult& recycled, const RankResult& kept) {
  constexpr double kTolerance = 1e-2;  // About one rounding of bfloat16.
  const std::vector<Checksum>& recycled_sums = recycled.evidence.checksums;
  const std::vector<Checksum>& kept_sums = kept.evidence.checksums;
  const auto agree = [](const Checksum& a, const Checksum& b) {
    return a.node == b.node &&
           std::abs(a.sum - b.sum) <= kTolerance * std::max(a.magnitude, b.magnitude);
  };
  const auto [with, without] = std::ranges::mismatch(recycled_sums, kept_sums, agree);
  Findings findings;
  if (with != recycled_sums.end() && without != kept_sums.end()) {
    // A library's operator may read uninitialised memory, and later operators inherit the result.
    const bool follows_library =
        std::ranges::any_of(recycled_sums.begin(), with + 1, &Checksum::is_from_library);
    findings.Add(
        follows_library ? Rule::kUpsetByValues : Rule::kRecyclingChangesResults, with->node,
        fmt::format("sampled outputs add up to {:g} with storage recycling, but to {:g} without",
                    with->sum, without->sum));
  } else if (recycled_sums.size() != kept_sums.size()) {
    findings.Add(Rule::kRecyclingChangesResults, std::nullopt,
                 fmt::format("{} operators ran with storage recycling, but {} without",
                             recycled_sums.size(), kept_sums.size()));
  }
  return findings;
}

std::optional<std::string> FindUnrepeatable(std::span<const RankResult> first,
                                            std::span<const RankResult> second) {
  for (std::size_t i = 0; i < std::min(first.size(), second.size()); ++i) {
    const std::vector<Checksum>& sums = first[i].evidence.checksums;
    const auto differing = std::ranges::mismatch(sums, second[i].evidence.checksums, {},
                                                 &Checksum::sum, &Checksum::sum)
                               .in1;
    if (differing != sums.end()) {
      return fmt::format("first at node {} of rank {}", differing->node, first[i].rank);
    }
  }
  return std::nullopt;
}

}  // namespace et
