#include "et/evidence/hidden_work.h"

#include <fmt/format.h>

#include <algorithm>
#include <unordered_set>
#include <vector>

#include "et/base/text.h"
#include "et/evidence/storage_flow.h"
#include "et/ops/labels.h"
#include "et/program/program.h"

namespace et {
namespace {

// NumPy works on a tensor's own memory, so only the way there and back is recorded.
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
    // torch.tensor() allocates its result, and perhaps moves it, just before.
    const StorageFlow::Allocation& allocation = flow.allocations[use.allocation];
    if (!info.wraps_python_data || tensor.numel() <= 1 ||
        (allocation.has_maker && allocation.first_event >= number - 2)) {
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

// A gradient is made by the backward pass or given to it, so some earlier node has named it.
void FindGradientsFromNowhere(const Program& program, const StorageFlow& flow, HiddenWork& found) {
  std::vector<bool> is_explained(flow.allocations.size());
  // The custom backward function that ran last, unless a built-in one has run since.
  NodeIndex latest = kNoNode;
  for (const StorageFlow::Event& event : flow.events) {
    const Node& node = program.nodes[event.node];
    const bool receives =
        event.kind == StorageFlow::Event::Kind::kLabel && IsBackwardFunction(node);
    for (const StorageFlow::Use& use : flow.UsesOf(event)) {
      if (receives && IsAccumulateGrad(node) && latest != kNoNode &&
          !is_explained[use.allocation] && !flow.allocations[use.allocation].has_maker) {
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

// A frozen graph calls oneDNN itself, on tensors that have no storage to follow.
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

// Compiled code and Triton kernels are reported in their own right, and explain what is around
// them. What the program has added is no longer hidden.
void ForgetWhatKernelsExplain(const Program& program, HiddenWork& found) {
  const auto is_kernel = [&](NodeIndex index) { return IsUnseenCode(program.nodes[index]); };
  const auto is_explained = [&](const auto& sign) {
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
  FindGradientsFromNowhere(program, flow, found);
  FindOpaqueResults(program, flow, found);
  ForgetWhatKernelsExplain(program, found);
  return found;
}

}  // namespace et
