#include "et/driver/comparisons.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <string>
#include <unordered_map>

namespace et {

std::string TensorSignature(const Node& node) {
  std::string tensors;
  for (const Value& argument : node.inputs) {
    constexpr std::size_t kAlwaysRecorded = 4096;  // The observer cuts a longer list off.
    const std::span<const Value> items = argument.items();
    ForEachTensor(items.empty() ? std::span(&argument, 1)
                                : items.first(std::min(items.size(), kAlwaysRecorded)),
                  [&](const RecordedTensor& input) {
                    if (input.is_defined()) {
                      tensors += (tensors.empty() ? "" : ", ") + ToText(input);
                    }
                  });
  }
  return fmt::format("{}({})", node.name, tensors);
}

std::vector<NodeIndex> RunAsRecorded(const Trace& original, const RankResult& replay) {
  std::unordered_map<NodeId, std::vector<NodeIndex>> by_id;
  for (const NodeId id : replay.evidence.run_as_recorded) by_id[id] = {};
  for (NodeIndex index = 0; index < std::ssize(original.nodes); ++index) {
    if (const auto same = by_id.find(original.nodes[index].id); same != by_id.end()) {
      same->second.push_back(index);
    }
  }
  std::vector<NodeIndex> nodes;
  for (const NodeId id : replay.evidence.run_as_recorded) {
    if (by_id[id].size() == 1) {
      nodes.push_back(by_id[id].front());  // REPLAY-015 covers ids that workers doubled.
    }
  }
  return nodes;
}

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
  const auto [with, without] = std::ranges::mismatch(
      recycled.evidence.checksums, kept.evidence.checksums,
      [](const Checksum& a, const Checksum& b) {
        return a.node == b.node &&
               std::abs(a.sum - b.sum) <= kTolerance * std::max(a.magnitude, b.magnitude);
      });
  Findings findings;
  if (with != recycled.evidence.checksums.end() && without != kept.evidence.checksums.end()) {
    // A library's operator may read what it never wrote, and later operators pass that on.
    const bool follows_library =
        std::any_of(recycled.evidence.checksums.begin(), with + 1,
                    [](const Checksum& sum) { return sum.is_from_library; });
    findings.Add(
        follows_library ? Rule::kUpsetByValues : Rule::kRecyclingChangesResults, with->node,
        fmt::format("sampled outputs add up to {:g} with storage recycling, but to {:g} without",
                    with->sum, without->sum));
  } else if (recycled.evidence.checksums.size() != kept.evidence.checksums.size()) {
    findings.Add(Rule::kRecyclingChangesResults, std::nullopt,
                 fmt::format("{} operators ran with storage recycling, but {} without",
                             recycled.evidence.checksums.size(), kept.evidence.checksums.size()));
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

Findings CompareRecording(const Trace& original, const RankResult& replay, const Trace& recording) {
  std::unordered_map<std::string, int> recorded;
  for (const Node& node : recording.nodes) {
    if (node.schema != nullptr) ++recorded[TensorSignature(node)];
  }
  Findings findings;
  for (const NodeIndex index : RunAsRecorded(original, replay)) {
    const Node& node = original.nodes[index];
    const std::string signature = TensorSignature(node);
    if (--recorded[signature] < 0) {
      findings.Add(Rule::kRecordingDiffers, node.id,
                   signature + " is missing from the replay's own recording",
                   std::string(node.name));
    }
  }
  return findings;
}

}  // namespace et
