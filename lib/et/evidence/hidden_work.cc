#include "et/evidence/hidden_work.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>
#include <vector>

#include "et/base/text.h"
#include "et/ops/added_ops.h"
#include "et/ops/labels.h"

namespace et {
namespace {

// Finds work done in NumPy. The trace shows only the tensors' conversions to and from NumPy.
void FindWorkInPython(const Program& program, const StorageFlow& flow, HiddenWork& found) {
  std::map<NodeIndex, const RecordedTensor*> exported;  // By scope.
  for (std::int32_t number = 0; number < std::ssize(flow.events); ++number) {
    const StorageFlow::Event& event = flow.events[number];
    if (event.kind != StorageFlow::Event::Kind::kOperator || flow.UsesOf(event).empty()) continue;
    const OpInfo& info = InfoOf(program.nodes[event.node]);
    const StorageFlow::Use& use = flow.UsesOf(event).front();
    const RecordedTensor& tensor = *use.tensor;
    const bool is_large = tensor.numel() >= noise::kBookkeepingElements;
    if (info.exports_data && tensor.numel() > 1 && (is_large || event.scope != kNoNode)) {
      exported[event.scope] = &tensor;
      if (is_large && event.scope != kNoNode) {
        found.Add(event.scope, true, fmt::format("hands {} to NumPy or Python", ToText(tensor)));
      }
    }
    // Skip torch.tensor(), whose result was allocated (and perhaps moved) within the last 2 events.
    if (!info.wraps_python_data || tensor.numel() <= 1 ||
        flow.allocations[use.allocation].IsProducedSince(number - 2)) {
      continue;
    }
    const bool is_round_trip = exported.contains(event.scope);
    if (event.scope != kNoNode ? is_round_trip || is_large : is_round_trip && is_large) {
      found.Add(event.scope != kNoNode ? event.scope : event.node,
                event.scope != kNoNode && is_round_trip,
                fmt::format("takes {}, which NumPy made", ToText(tensor)));
    }
  }
}

// Finds gradients that reach AccumulateGrad though no earlier node produced or used them. A hidden
// kernel in the last custom backward function must have produced them.
void FindGradientsWithNoProducer(const Program& program, const StorageFlow& flow,
                                 HiddenWork& found) {
  std::vector<bool> is_explained(flow.allocations.size());
  // The custom backward function that ran last, unless a built-in one has run since.
  NodeIndex latest = kNoNode;
  for (const StorageFlow::Event& event : flow.events) {
    const Node& node = program.nodes[event.node];
    const bool receives =
        event.kind == StorageFlow::Event::Kind::kLabel && IsBackwardFunction(node);
    for (const StorageFlow::Use& use : flow.UsesOf(event)) {
      if (receives && IsAccumulateGrad(node) && latest != kNoNode &&
          !is_explained[use.allocation] && !flow.allocations[use.allocation].has_producer) {
        found.Add(
            latest, true,
            fmt::format("returns a gradient, {}, that nothing recorded made", ToText(*use.tensor)));
      }
      if (receives || use.access != Access::kNone) is_explained[use.allocation] = true;
    }
    if (receives && !IsAccumulateGrad(node)) {
      latest = MayBeCustomFunction(node) ? event.node : kNoNode;
    }
  }
}

// Finds storageless oneDNN tensors that no node returned: frozen TorchScript calls oneDNN directly.
void FindOpaqueResults(const Program& program, const StorageFlow& flow, HiddenWork& found) {
  const auto& opaque = program.storageless_wrappers;
  if (opaque.empty()) return;
  std::unordered_set<const TensorLayout*> made;
  for (const StorageFlow::Event& event : flow.events) {
    const Node& node = program.nodes[event.node];
    const RecordedTensor* const input =
        node.inputs.empty() ? nullptr : node.inputs.front().tensor();
    if (event.scope != kNoNode && IsScriptFunction(program.nodes[event.scope]) &&
        input != nullptr && opaque.contains(input->layout) && !made.contains(input->layout)) {
      found.Add(event.scope, true,
                fmt::format("uses a tensor of shape {} that nothing recorded made",
                            FormatList(input->shape())));
    }
    ForEachTensor(node.outputs, [&](const RecordedTensor& output) { made.insert(output.layout); });
  }
}

// Drops evidence on nodes that are or contain compiled code or a Triton kernel, which are reported
// separately. Also drops evidence on nodes whose work the builder has added as an operator.
void DropExplainedEvidence(const Program& program, HiddenWork& found) {
  const auto is_kernel = [&](NodeIndex index) { return IsUnseenCode(program.nodes[index]); };
  const auto is_explained = [&](const auto& sign) {
    // This evidence is about a tensor that the graph reads, and not about the graph.
    if (IsAddedOp(program.nodes[sign.first], kCompiledGraphOp)) return false;
    return program.nodes[sign.first].standing != Standing::kRecorded || is_kernel(sign.first) ||
           (!program.tree.IsTall(sign.first) &&
            std::ranges::any_of(program.tree.descendants(sign.first), is_kernel));
  };
  std::erase_if(found, is_explained);
}

}  // namespace

HiddenWork FindHiddenWork(const Program& program) {
  const StorageFlow flow(program);
  HiddenWork found;
  FindUnwrittenBuffers(program, flow, found);
  FindWorkInPython(program, flow, found);
  FindIdleOptimizers(program, flow, found);
  FindIgnoredInputs(program, flow, found);
  FindGradientsWithNoProducer(program, flow, found);
  FindOpaqueResults(program, flow, found);
  FindChangedStorages(program, flow, found);
  DropExplainedEvidence(program, found);
  return found;
}

}  // namespace et
