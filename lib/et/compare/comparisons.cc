#include "et/compare/comparisons.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <map>
#include <string_view>
#include <unordered_map>
#include <unordered_set>

#include "et/ops/labels.h"
#include "et/ops/op_traits.h"
#include "et/program/call_tree.h"

namespace et {
namespace {

// An operator's name with the dtypes and shapes of its inputs.
std::string TensorSignature(const Node& node) {
  std::string tensors;
  for (const Value& argument : node.inputs) {
    constexpr std::size_t kAlwaysRecorded = 4096;  // PyTorch's observer truncates longer lists.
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

std::vector<NodeIndex> RunAsRecorded(const Program& original, const RankEvidence& replay) {
  std::unordered_map<NodeId, std::vector<NodeIndex>> by_id;
  for (const NodeId id : replay.run_as_recorded) by_id[id] = {};
  for (NodeIndex index = 0; index < std::ssize(original.nodes); ++index) {
    if (const auto same = by_id.find(original.nodes[index].id);
        same != by_id.end() && !original.nodes[index].is_added()) {
      same->second.push_back(index);
    }
  }
  std::vector<NodeIndex> nodes;
  for (const NodeId id : replay.run_as_recorded) {
    // Skip an id that several nodes share; REPLAY-015 reports that.
    if (by_id[id].size() == 1) nodes.push_back(by_id[id].front());
  }
  return nodes;
}

// A rough measure of work: the elements of the inputs and outputs, plus one for every 16 dense
// multiply-adds.
double WorkOf(const Node& node) {
  if (IsLabel(node) || IsPythonKernel(node) || !ComputesBySchema(node) || OnlyViews(node)) return 0;
  const bool is_sparse = AnyTensor(node.inputs, &RecordedTensor::is_sparse);
  const auto count = is_sparse ? nullptr : InfoOf(node).multiply_adds;
  double work = static_cast<double>(count != nullptr ? count(node).value_or(0) : 0) / 16;
  for (const auto values : {node.inputs, node.outputs}) {
    ForEachTensor(values, [&](const RecordedTensor& tensor) {
      work += static_cast<double>(tensor.layout->numel);
    });
  }
  return work;
}

// All calls with one signature, on one kind of device.
struct Calls {
  const Node* first = nullptr;
  std::int64_t count = 0;
  std::map<std::string_view, double> inner_work;  // The WorkOf the operators inside, by name.

  void AddInner(const Node& node) {
    if (const double work = WorkOf(node); work > 0) inner_work[node.name] += work;
  }

  double InnerWork() const {
    double total = 0;
    for (const auto& [name, work] : inner_work) total += work;
    return total;
  }
};

using CallsBySignature = std::map<std::pair<std::string, bool>, Calls>;

Calls& AddCall(const Node& node, CallsBySignature& all) {
  const auto is_on_gpu = [](const RecordedTensor& tensor) { return !tensor.is_on_host(); };
  Calls& calls = all[{TensorSignature(node),
                      AnyTensor(node.inputs, is_on_gpu) || AnyTensor(node.outputs, is_on_gpu)}];
  if (calls.count++ == 0) calls.first = &node;
  return calls;
}

// torch.func's transforms dispatch a call a second time, which leaves a second node and no more
// work.
bool RepeatsCall(const Node& inner, const Node& outer) {
  return inner.schema == outer.schema && inner.schema != nullptr &&
         std::ranges::equal(TensorsOf(inner.inputs), TensorsOf(outer.inputs), {},
                            &RecordedTensor::View, &RecordedTensor::View);
}

CallsBySignature RecordedCalls(const Program& job, std::span<const NodeIndex> run,
                               const RankEvidence& replay) {
  const CallTree& tree = job.tree;
  const std::unordered_set<NodeId> run_alone(replay.executed.begin(), replay.executed.end());
  CallsBySignature all;
  for (const NodeIndex index : run) {
    Calls& calls = AddCall(job.nodes[index], all);
    const auto inner = tree.descendants(index);
    for (std::size_t i = 0; i < inner.size(); ++i) {
      const Node& node = job.nodes[inner[i]];
      // Skip nodes that the builder added or that ran as steps of their own. Also skip a dispatch
      // mode or tensor subclass, which repeats the outer call and may add calls of its own.
      if (node.is_added() || run_alone.contains(node.id) || IsModeDispatch(node) ||
          IsSubclassDispatch(node)) {
        i += tree.descendants(inner[i]).size();
      } else if (!RepeatsCall(node, job.nodes[tree.parent(inner[i])])) {
        calls.AddInner(node);
      }
    }
  }
  return all;
}

// Nodes that other threads run during an operator count as its inner calls, because the job may
// have had fewer threads and run them inline.
CallsBySignature ReplayedCalls(const Trace& trace) {
  const CallTree tree(trace.nodes, trace.findings);
  CallsBySignature all;
  Calls* current = nullptr;
  NodeIndex outer = kNoNode;
  for (NodeIndex index = 0; index < std::ssize(trace.nodes); ++index) {
    const Node& node = trace.nodes[index];
    if (IsLabel(node)) continue;
    if (current != nullptr &&
        (node.thread != trace.nodes[outer].thread || tree.IsWithin(index, outer))) {
      current->AddInner(node);
    } else {
      current = &AddCall(node, all);
      outer = index;
    }
  }
  return all;
}

Findings FindMissingOperators(const Program& job, std::span<const NodeIndex> run,
                              const Trace& recording) {
  std::unordered_map<std::string, int> recorded;
  for (const Node& node : recording.nodes) {
    if (node.schema != nullptr) ++recorded[TensorSignature(node)];
  }
  Findings findings;
  for (const NodeIndex index : run) {
    const Node& node = job.nodes[index];
    const std::string signature = TensorSignature(node);
    if (--recorded[signature] < 0) {
      findings.Add(Rule::kRecordingDiffers, node.id,
                   signature + " is missing from the replay's own recording",
                   std::string(node.name));
    }
  }
  return findings;
}

}  // namespace

RecordingComparison CompareRecording(const Program& original, const RankEvidence& replay,
                                     const Trace& recording) {
  const std::vector<NodeIndex> run = RunAsRecorded(original, replay);
  const CallsBySignature recorded = RecordedCalls(original, run, replay);
  const CallsBySignature replayed = ReplayedCalls(recording);
  RecordingComparison comparison{FindMissingOperators(original, run, recording)};
  std::map<std::string_view, WorkEvidence> lost;  // By operator.
  double step_work = 0;
  for (const auto& [signature, job] : recorded) {
    const double job_work = job.InnerWork();
    step_work += std::max(job_work, WorkOf(*job.first) * static_cast<double>(job.count));
    const auto found = replayed.find(signature);
    if (found == replayed.end()) continue;
    const Calls& in_replay = found->second;
    comparison.inner_calls_compared += job.count;
    const double difference = job_work - in_replay.InnerWork();
    if (std::abs(difference) < std::max(noise::kCheckElements, job_work / 4) ||
        in_replay.count > job.count) {
      continue;
    }
    comparison.assumptions[Assumption::kInnerCalls][std::string(job.first->name)] += job.count;
    // A new inner call may only mean that another PyTorch version or CPU chose another kernel.
    const auto is_new = [&](const auto& inner) { return !job.inner_work.contains(inner.first); };
    // Layers such as convolutions do work fixed by their shapes, and oneDNN shows no inner calls.
    const bool is_fixed = IsLayer(job.first->name) && InfoOf(*job.first).needs == nullptr;
    if (is_fixed || difference < noise::kCallElements * static_cast<double>(job.count) ||
        std::ranges::any_of(in_replay.inner_work, is_new)) {
      continue;
    }
    const auto most = std::ranges::max_element(job.inner_work, {},
                                               [](const auto& inner) { return inner.second; });
    const WorkEvidence first{
        WorkEvidence::Kind::kFewerInnerCalls, job.first->id, std::string(job.first->name),
        fmt::format(
            "{} did {:.0f}% of the work that it did in the job through {} and other inner calls",
            signature.first, 100 * in_replay.InnerWork() / job_work, most->first),
        0};
    lost.try_emplace(job.first->name, first).first->second.amount += difference;
  }
  std::vector<WorkEvidence> evidence;
  for (const auto& [name, loss] : lost) evidence.emplace_back(loss).amount /= step_work;
  comparison.missing_inner_calls = JudgeWork(evidence, JudgedAt::kReplay);
  // Missing work that is too small to be a finding stays an assumption.
  for (const Finding& finding : comparison.missing_inner_calls) {
    comparison.assumptions[Assumption::kInnerCalls].erase(finding.subject);
  }
  std::erase_if(comparison.assumptions, [](const auto& entry) { return entry.second.empty(); });
  return comparison;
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
  const std::vector<Checksum>& recycled_sums = recycled.evidence.checksums;
  const std::vector<Checksum>& kept_sums = kept.evidence.checksums;
  const auto agree = [](const Checksum& a, const Checksum& b) {
    return a.node == b.node &&
           std::abs(a.sum - b.sum) <= kTolerance * std::max(a.magnitude, b.magnitude);
  };
  const auto [with, without] = std::ranges::mismatch(recycled_sums, kept_sums, agree);
  Findings findings;
  if (with != recycled_sums.end() && without != kept_sums.end()) {
    // A third-party operator may read uninitialised memory, and later operators inherit the result.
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
