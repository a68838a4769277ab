#include "et/evidence/storage_flow.h"

#include <algorithm>
#include <map>
#include <memory_resource>
#include <optional>
#include <unordered_map>

#include "et/base/numbers.h"
#include "et/ops/comm_ops.h"
#include "et/ops/labels.h"

namespace et {
namespace {

using Event = StorageFlow::Event;
using Scope = StorageFlow::Scope;

std::optional<Scope::Kind> ScopeOf(const Node& node) {
  if (node.standing == Standing::kSuperseded ||
      (node.standing == Standing::kDescribed && IsCompiledFrame(node))) {
    return std::nullopt;
  }
  if (IsCompiledCode(node)) return Scope::Kind::kCompiled;
  if (!IsLabel(node)) {
    const bool is_pytorchs = IsBuiltIn(node) || IsC10dOperator(node) ||
                             IsFunctionalCollective(node) || IsWaitTensor(node);
    return is_pytorchs ? std::nullopt : std::optional(Scope::Kind::kOperator);
  }
  if (IsOptimizerStep(node)) return Scope::Kind::kOptimizerStep;
  if (IsScriptFunction(node) || (MayBeCustomFunction(node) && !IsTritonKernel(node))) {
    return Scope::Kind::kFunction;
  }
  return std::nullopt;
}

class FlowBuilder {
 public:
  FlowBuilder(const Program& program, StorageFlow& flow)
      : program_(program),
        nodes_(program.nodes),
        flow_(flow),
        calls_(nodes_.size()),
        scope_inside_(nodes_.size(), kNoNode),
        skips_children_(nodes_.size()) {
    for (const RecordedCall& call : program.comms.calls) calls_[call.node] = &call;
  }

  void Build() {
    for (NodeIndex index = 0; index < std::ssize(nodes_); ++index) {
      Enter(index);
      while (!endings_.empty() && endings_.begin()->first <= index) {
        Leave(endings_.extract(endings_.begin()).mapped());
      }
    }
  }

 private:
  struct Current {
    std::int32_t allocation;
    // kSaturated if the allocation has no producer, since its size is then unknown.
    std::int64_t bytes;
  };

  struct Ending {
    NodeIndex node;
    std::int32_t first_event;
  };

  bool OwnsData(const RecordedTensor& tensor) const {
    return HasData(tensor) && tensor.storage != program_.null_storage;
  }

  std::int32_t next_event() const { return static_cast<std::int32_t>(flow_.events.size()); }

  void Enter(NodeIndex index) {
    const Node& node = nodes_[index];
    const NodeIndex parent = program_.tree.parent(index);
    scope_inside_[index] = parent == kNoNode ? kNoNode : scope_inside_[parent];
    if (calls_[index] != nullptr) return AddCall(*calls_[index]);
    if (program_.is_backend_internal[index] || (parent != kNoNode && skips_children_[parent])) {
      skips_children_[index] = true;
      return;
    }
    if (!IsLabel(node) && IsBuiltIn(node)) {
      // For a wrapper subclass, only the inner operators show the tensors that hold the data.
      const auto is_wrapper = [&](const RecordedTensor& tensor) {
        return (HasData(tensor) && !OwnsData(tensor)) ||
               program_.storageless_wrappers.contains(tensor.layout);
      };
      skips_children_[index] =
          !AnyTensor(node.inputs, is_wrapper) && !AnyTensor(node.outputs, is_wrapper);
      if (skips_children_[index] || InfoOf(node).rebinds_data) AddOperator(index);
      return;
    }
    const std::int32_t first_event = next_event();
    if (IsTritonKernel(node) && IsLabel(node)) {
      AddInputs(Event::Kind::kOpaque, index, Access::kUpdate);
    } else if (IsLabel(node) && !IsBackendRange(node) && !IsParamComms(node) &&
               !IsResultsLabel(node)) {
      AddInputs(Event::Kind::kLabel, index, Access::kNone);
    }
    const bool is_scope = ScopeOf(node).has_value();
    if (is_scope) scope_inside_[index] = index;
    if (is_scope || (!IsLabel(node) && !IsC10dOperator(node))) {
      const auto inner = program_.tree.descendants(index);
      // Insert before equal keys, so that of two nodes that end together the inner is left first.
      const NodeIndex last = inner.empty() ? index : std::max(index, inner.back());
      endings_.emplace_hint(endings_.lower_bound(last), last, Ending{index, first_event});
    }
  }

  void Leave(const Ending& ending) {
    const Node& node = nodes_[ending.node];
    if (!IsLabel(node)) {
      AddInputs(Event::Kind::kOpaque, ending.node, Access::kUpdate);
      ForEachTensor(node.outputs, [&](const RecordedTensor& output) {
        const auto known = current_.find(output.storage);
        const bool is_known =
            known != current_.end() &&
            flow_.allocations[known->second.allocation].last_event >= ending.first_event;
        is_known ? AddUse(output, Access::kUpdate) : AddResult(output);
      });
    }
    if (const auto kind = ScopeOf(node); kind && ending.first_event < next_event()) {
      flow_.scopes.push_back({*kind, ending.node, ending.first_event, next_event() - 1});
    }
  }

  void Begin(Event::Kind kind, NodeIndex index) {
    const NodeIndex parent = program_.tree.parent(index);
    const auto next_use = static_cast<std::uint32_t>(flow_.uses.size());
    flow_.events.push_back(
        {kind, index, parent == kNoNode ? kNoNode : scope_inside_[parent], next_use, next_use});
  }

  void AddInputs(Event::Kind kind, NodeIndex index, Access access) {
    Begin(kind, index);
    ForEachTensor(nodes_[index].inputs,
                  [&](const RecordedTensor& input) { AddUse(input, access); });
  }

  void AddCall(const RecordedCall& call) {
    const CollectiveKind kind = call.collective.kind;
    Begin(Event::Kind::kCall, call.node);
    // Only the root of a broadcast reads its buffer. The root is not known without the group, so
    // every rank is treated as a receiver.
    const bool reads = !IsInPlace(kind) || Reduces(kind) || kind == CollectiveKind::kSend;
    for (const RecordedTensor* input : call.inputs) {
      AddUse(*input, reads ? Access::kRead : Access::kOverwrite);
    }
    if (kind == CollectiveKind::kSend) return;
    for (const RecordedTensor* output : call.outputs) AddUse(*output, Access::kOverwrite);
  }

  void AddOperator(NodeIndex index) {
    const Node& node = nodes_[index];
    const OpInfo& info = InfoOf(node);
    Begin(Event::Kind::kOperator, index);
    SmallVector<Access> accesses = AccessesOf(node);
    if (!accesses.empty() && Holds(info.ignores_self, node)) {
      accesses[0] = accesses[0] == Access::kRead ? Access::kNone : Access::kOverwrite;
    }
    std::size_t next = 0;
    ForEachTensor(node.inputs, [&](const RecordedTensor& input) {
      const bool gives_type = next > 0 && info.elements == Elements::kCopied;
      AddUse(input, gives_type || info.only_allocates ? Access::kNone : accesses[next]);
      ++next;
    });
    // Tensors made inside the operator start new allocations: autograd saves some of them, and the
    // others were freed, so their addresses may be reused.
    for (const NodeIndex inner : program_.tree.descendants(index)) {
      ForEachTensor(nodes_[inner].outputs, [&](const RecordedTensor& output) {
        if (OwnsData(output) && !SharesInputStorage(nodes_[inner], output) &&
            !SharesInputStorage(node, output)) {
          Allocate(output, /*has_producer=*/true);
        }
      });
    }
    ForEachTensor(node.outputs, [&](const RecordedTensor& output) {
      if (!SharesInputStorage(node, output)) AddResult(output);
    });
  }

  void Allocate(const RecordedTensor& tensor, bool has_producer) {
    const auto [entry, is_new] = current_.try_emplace(tensor.storage);
    Current& current = entry->second;
    const std::int32_t event = next_event() - 1;
    // An operator's results may share a storage.
    if (is_new || flow_.allocations[current.allocation].first_event != event) {
      current = {static_cast<std::int32_t>(flow_.allocations.size()), 0};
      flow_.allocations.push_back({event, event, has_producer});
    }
    current.bytes = has_producer ? std::max(current.bytes, tensor.EndByte()) : kSaturated;
  }

  void AddResult(const RecordedTensor& tensor) {
    if (!OwnsData(tensor)) return;
    Allocate(tensor, /*has_producer=*/true);
    AddUse(tensor, Access::kOverwrite, /*is_new=*/true);
  }

  // No node allocates a Python number wrapped as a tensor, and it may reuse a freed address.
  void AddUse(const RecordedTensor& tensor, Access access, bool is_new = false) {
    if (!OwnsData(tensor)) return;
    auto known = current_.find(tensor.storage);
    const bool has_no_producer =
        known == current_.end() ||
        (tensor.BeginByte() == 0 && tensor.EndByte() > known->second.bytes &&
         !OnlyAllocates(nodes_[flow_.events.back().node])) ||
        (LooksLikeNumber(tensor) && known->second.bytes != tensor.EndByte());
    if (has_no_producer) {
      Allocate(tensor, /*has_producer=*/false);
      known = current_.find(tensor.storage);
    }
    flow_.allocations[known->second.allocation].last_event = next_event() - 1;
    flow_.uses.push_back({known->second.allocation, access, is_new, &tensor});
    ++flow_.events.back().end_use;
  }

  const Program& program_;
  const std::vector<Node>& nodes_;
  StorageFlow& flow_;
  std::vector<const RecordedCall*> calls_;  // For each node, its collective or null.
  std::vector<NodeIndex> scope_inside_;
  std::vector<bool> skips_children_;
  std::pmr::monotonic_buffer_resource memory_;
  std::pmr::unordered_map<std::int64_t, Current> current_{&memory_};  // By storage id.
  std::multimap<NodeIndex, Ending> endings_;                          // By the last node inside.
};

}  // namespace

StorageFlow::StorageFlow(const Program& program) { FlowBuilder(program, *this).Build(); }

}  // namespace et
