#include "et/driver/inner_calls.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "et/driver/comparisons.h"
#include "et/ops/labels.h"
#include "et/ops/op_traits.h"
#include "et/program/call_tree.h"

namespace et {
namespace {

// A rough measure: the dense elements touched, and a few multiply-adds for the time of one.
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
  std::map<std::string_view, double> inner_work;  // By name.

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

CallsBySignature RecordedCalls(const Trace& trace, const RankResult& replay) {
  const CallTree tree(trace);
  const std::vector<NodeIndex> run = RunAsRecorded(trace, replay);
  const std::unordered_set<NodeId> run_alone(replay.evidence.executed.begin(),
                                             replay.evidence.executed.end());
  CallsBySignature all;
  for (const NodeIndex index : run) {
    Calls& calls = AddCall(trace.nodes[index], all);
    const auto inner = tree.descendants(index);
    for (std::size_t i = 0; i < inner.size(); ++i) {
      const Node& node = trace.nodes[inner[i]];
      // A dispatch mode repeats the call, and may add its own.
      if (run_alone.contains(node.id) || IsModeDispatch(node) || IsSubclassDispatch(node)) {
        i += tree.descendants(inner[i]).size();
      } else {
        calls.AddInner(node);
      }
    }
  }
  return all;
}

// What a thread pool does meanwhile counts as inside, since the job may have had fewer threads.
CallsBySignature ReplayedCalls(const Trace& trace) {
  const CallTree tree(trace);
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

}  // namespace

InnerCallComparison CompareInnerCalls(const Trace& original, const RankResult& replay,
                                      const Trace& recording) {
  constexpr double kLeastWork = 4096;       // Below it, calls differ only in their checks.
  constexpr double kMoreThanACall = 16384;  // Less takes no longer than calling an operator does.
  constexpr double kShareOfTheStep = 0.02;  // A smaller loss is only named.
  const CallsBySignature recorded = RecordedCalls(original, replay);
  const CallsBySignature replayed = ReplayedCalls(recording);
  InnerCallComparison comparison;
  std::map<std::string_view, std::pair<double, const Node*>> lost;  // By operator.
  std::map<std::string_view, std::string> examples;
  double step_work = 0;
  for (const auto& [signature, job] : recorded) {
    const double job_work = job.InnerWork();
    step_work += std::max(job_work, WorkOf(*job.first) * static_cast<double>(job.count));
    const auto found = replayed.find(signature);
    if (found == replayed.end()) continue;
    const Calls& own = found->second;
    comparison.compared += job.count;
    const double difference = job_work - own.InnerWork();
    if (std::abs(difference) < std::max(kLeastWork, job_work / 4) || own.count > job.count) {
      continue;
    }
    comparison.assumptions[Assumption::kInnerCalls][std::string(job.first->name)] += job.count;
    // Another version or processor may choose another kernel.
    const auto is_new = [&](const auto& inner) { return !job.inner_work.contains(inner.first); };
    // Shapes fix a layer's work, and oneDNN does it without a node.
    const bool is_fixed = IsLayer(job.first->name) && InfoOf(*job.first).needs == nullptr;
    if (is_fixed || difference < kMoreThanACall * static_cast<double>(job.count) ||
        std::ranges::any_of(own.inner_work, is_new)) {
      continue;
    }
    auto& [work, node] = lost[job.first->name];
    work += difference;
    if (node != nullptr) continue;
    node = job.first;
    const auto most = std::ranges::max_element(job.inner_work, {},
                                               [](const auto& inner) { return inner.second; });
    examples[node->name] = fmt::format(
        "{} did {:.0f}% of the work that it did in the job through {} and other inner calls",
        signature.first, 100 * own.InnerWork() / job_work, most->first);
  }
  for (const auto& [name, loss] : lost) {
    if (loss.first < kShareOfTheStep * step_work) continue;
    comparison.findings.Add(Rule::kInnerCallsMissing, loss.second->id, examples[name],
                            std::string(name));
    comparison.assumptions[Assumption::kInnerCalls].erase(std::string(name));
  }
  std::erase_if(comparison.assumptions, [](const auto& entry) { return entry.second.empty(); });
  return comparison;
}

}  // namespace et
