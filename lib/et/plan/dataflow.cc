#include <algorithm>
#include <map>
#include <memory_resource>
#include <unordered_map>
#include <unordered_set>
#include <utility>

#include "et/base/numbers.h"
#include "et/plan/inner_operators.h"
#include "et/plan/passes.h"

namespace et {
namespace {

using Geometry = std::pair<std::int64_t, const TensorLayout*>;  // Offset and layout.

Geometry GeometryOf(const RecordedTensor& tensor) { return {tensor.offset, tensor.layout}; }

std::uint64_t BitOf(DType dtype) {
  return std::uint64_t{1} << (static_cast<int>(dtype) - static_cast<int>(DType::kUnknown));
}

// Links each input to the step that made it. Tensor and storage ids are addresses, and traces don't
// record frees. So an id means the latest output that had it, until the id appears on a tensor that
// can be neither that output nor a view of that output.
class Linker {
 public:
  explicit Linker(Plan& plan)
      : tree_(plan.program->tree),
        plan_(plan),
        nodes_(plan.nodes()),
        call_numbers_(nodes_.size(), kNone) {}

  void Link(const RecordedComms& log) {
    std::vector<const RecordedCall*> calls(nodes_.size());
    std::multimap<NodeIndex, const RecordedCall*> noted_waits;  // Keyed by the node after the wait.
    for (const RecordedCall& call : log.calls) {
      calls[call.node] = &call;
      if (call.waited_before) noted_waits.emplace(*call.waited_before, &call);
    }
    std::vector<const RecordedWait*> waits(nodes_.size());
    for (const RecordedWait& wait : log.waits) waits[wait.node] = &wait;

    auto noted = noted_waits.begin();
    const auto add_noted_waits = [&](NodeIndex until) {
      for (; noted != noted_waits.end() && noted->first <= until; ++noted) {
        AddWait(noted->second->node, *noted->second);
      }
    };
    Reserve(log);
    for (NodeIndex node = 0; node < std::ssize(nodes_); ++node) {
      if (plan_.roles[node] == Role::kNone || copies_.contains(node)) continue;
      add_noted_waits(node);
      if (plan_.roles[node] == Role::kOperator) {
        AddCopiesForBackward(node);
        AddOperator(node);
      } else if (plan_.roles[node] == Role::kCall) {
        AddCall(*calls[node]);
      } else if (waits[node] != nullptr && plan_.roles[node] == Role::kWait) {
        for (const std::size_t call : waits[node]->calls) AddWait(node, log.calls[call]);
      } else if (plan_.roles[node] == Role::kWait) {
        AddWaitTensor(node);
      }
    }
    add_noted_waits(static_cast<NodeIndex>(nodes_.size()));
  }

 private:
  // The allocation that a recorded storage id currently refers to.
  struct Allocation {
    StorageIndex storage = kNone;
    std::uint64_t dtypes = 0;  // A bit for each dtype that it has been viewed as.
    std::pmr::map<Geometry, ValueIndex> values;
  };

  struct Input {
    std::int64_t id;
    std::size_t position;
    const RecordedTensor* tensor;

    auto operator<=>(const Input&) const = default;
  };

  // Steps, values and storages are large structs, so avoid moving them as their vectors grow.
  void Reserve(const RecordedComms& log) {
    std::size_t steps = log.calls.size();
    std::size_t tensors = 0;
    for (NodeIndex node = 0; node < std::ssize(nodes_); ++node) {
      if (plan_.roles[node] == Role::kNone) continue;
      ++steps;
      tensors += CountTensors(nodes_[node].outputs);
    }
    allocations_.reserve(tensors);
    by_tensor_id_.reserve(tensors);
    plan_.steps.reserve(steps);
    plan_.values.reserve(2 * tensors);
    plan_.storages.reserve(2 * tensors);
    plan_.comms.collectives.reserve(log.calls.size());
  }

  // Autograd's copies of a tensor that `outer` changes in place are recorded inside `outer`, but
  // must run before it.
  void AddCopiesForBackward(NodeIndex outer) {
    for (const NodeIndex inner : tree_.descendants(outer)) {
      if (plan_.roles[inner] != Role::kOperator || !IsCopyForBackward(*plan_.program, inner)) {
        continue;
      }
      AddOperator(inner);
      copies_.insert(inner);
    }
  }

  void AddOperator(NodeIndex index) {
    const Node& node = nodes_[index];
    const NodeClass node_class = plan_.classes[index];
    const bool runs = node_class == NodeClass::kRun || node_class == NodeClass::kTranslated;
    step_ = {.kind = runs ? Step::Kind::kOperator : Step::Kind::kStandIn, .node = index};
    step_.accesses = AccessesOf(node);
    const auto first_new_value = static_cast<ValueIndex>(plan_.values.size());
    step_.inputs.reserve(step_.accesses.size());
    inputs_by_id_.clear();
    ForEachTensor(node.inputs, [&](const RecordedTensor& input) {
      if (input.is_defined()) inputs_by_id_.push_back({input.id, step_.inputs.size(), &input});
      step_.inputs.push_back(Resolve(input));
    });
    std::ranges::sort(inputs_by_id_);
    if (!node.is_added()) MarkWrappedNumbers(node, first_new_value);
    RetireScratch(node);
    const auto first_new_storage = static_cast<StorageIndex>(plan_.storages.size());
    ForEachTensor(node.outputs, [&](const RecordedTensor& output) {
      if (HasData(output) && !SharesInputStorage(node, output)) {
        const auto known = allocations_.find(output.storage);
        if (known == allocations_.end() || known->second.storage < first_new_storage) {
          Allocate(output, /*is_input=*/false);
        }
      }
      step_.outputs.push_back(DefineOutput(output));
    });
    plan_.steps.push_back(std::move(step_));
  }

  void AddCall(const RecordedCall& call) {
    const CollectiveKind kind = call.collective.kind;
    step_ = {.kind = Step::Kind::kCollective, .node = call.node};
    step_.call = static_cast<int>(plan_.comms.collectives.size());
    const bool receives = IsTransfer(kind) && kind != CollectiveKind::kSend;
    const Access access = receives                                           ? Access::kOverwrite
                          : IsInPlace(kind) && kind != CollectiveKind::kSend ? Access::kUpdate
                                                                             : Access::kRead;
    for (const RecordedTensor* input : call.inputs) step_.inputs.push_back(Resolve(*input));
    step_.accesses.assign(step_.inputs.size(), access);
    if (IsInPlace(kind)) {
      step_.outputs = step_.inputs;
    } else {
      for (const RecordedTensor* output : call.outputs) step_.outputs.push_back(Resolve(*output));
    }
    call_numbers_[call.node] = step_.call;
    const std::optional<int> batch = BatchOf(call);
    plan_.comms.collectives.emplace_back(call.collective).batch = batch;
    last_call_ = &call;
    plan_.steps.push_back(std::move(step_));
    if (call.blocks.value) AddWait(call.node, call);
  }

  // If the trace does not number its batches, consecutive sends and receives form one batch as long
  // as only views and allocations come between them.
  std::optional<int> BatchOf(const RecordedCall& call) const {
    if (!IsTransfer(call.collective.kind)) return std::nullopt;
    if (last_call_ == nullptr || !IsTransfer(last_call_->collective.kind)) return step_.call;
    const auto earlier =
        std::find_if(plan_.steps.rbegin(), plan_.steps.rend(), [&](const Step& step) {
          return step.kind != Step::Kind::kOperator ||
                 !(OnlyViews(plan_.NodeOf(step)) || OnlyAllocates(plan_.NodeOf(step)));
        });
    const bool joins = call.transfer_number ? call.transfer_number == last_call_->transfer_number
                                            : earlier->kind == Step::Kind::kCollective;
    return joins ? plan_.comms.collectives.back().batch : step_.call;
  }

  void AddWait(NodeIndex node, const RecordedCall& call) {
    const int number = call_numbers_[call.node];
    if (number == kNone) return;  // The collective was issued before the selected nodes.
    plan_.steps.push_back({.kind = Step::Kind::kWait,
                           .node = node,
                           .call = number,
                           .wait_source = Source::kRecorded});
  }

  // wait_tensor names only a tensor, so `call` stays unset. PlaceWaits finds the collective.
  void AddWaitTensor(NodeIndex node) {
    step_ = {.kind = Step::Kind::kWait, .node = node, .wait_source = Source::kRecorded};
    ForEachTensor(nodes_[node].inputs, [&](const RecordedTensor& input) {
      step_.inputs.push_back(Resolve(input));
      step_.accesses.push_back(Access::kRead);
    });
    plan_.steps.push_back(std::move(step_));
  }

  // Returns an input's value. A tensor that no step made becomes a view or a generated input.
  ValueIndex Resolve(const RecordedTensor& tensor) {
    if (!tensor.is_defined()) return kNone;
    if (const ValueIndex known = FindSameObject(tensor); known != kNone) {
      is_used_.resize(plan_.values.size());
      is_used_[known] = true;
      return known;
    }
    if (!HasData(tensor)) {
      // Autograd hands a saved sparse tensor back under another id.
      const auto latest = latest_sparse_.find(tensor.layout);
      return latest != latest_sparse_.end() ? latest->second
                                            : AddDataless(tensor, /*is_input=*/true);
    }
    const auto found = allocations_.find(tensor.storage);
    if (found == allocations_.end() || LooksLikeNumber(tensor) || !CanHold(found->second, tensor)) {
      if (found != allocations_.end() && IsSavedScalar(found->second, tensor)) {
        return found->second.values[GeometryOf(tensor)];
      }
      if (found != allocations_.end()) NoteContradiction(found->second, tensor);
      Allocate(tensor, /*is_input=*/true);
    } else if (const auto same = found->second.values.find(GeometryOf(tensor));
               same != found->second.values.end()) {
      return same->second;
    }
    return AddView(tensor);
  }

  // Records that `tensor` has an earlier output's ids but does not fit its storage. This is no
  // contradiction if that output was already used: Python may then have reused both ids.
  void NoteContradiction(const Allocation& allocation, const RecordedTensor& tensor) {
    const auto object = by_tensor_id_.find(tensor.id);
    if (object == by_tensor_id_.end() || tensor.shape().empty() ||
        InfoOf(nodes_[step_.node]).wraps_python_data ||
        plan_.StorageOf(object->second) != allocation.storage ||
        plan_.storages[allocation.storage].is_input ||
        (object->second < std::ssize(is_used_) && is_used_[object->second])) {
      return;
    }
    plan_.contradictions.push_back({step_.node, &tensor, plan_.values[object->second].tensor});
  }

  // Whether `tensor` is a scalar saved for backward. In float64 it looks like a Python number.
  bool IsSavedScalar(const Allocation& allocation, const RecordedTensor& tensor) const {
    return allocation.values.contains(GeometryOf(tensor)) &&
           !plan_.storages[allocation.storage].is_input && IsBackward(nodes_[step_.node]);
  }

  ValueIndex FindSameObject(const RecordedTensor& tensor) const {
    const auto found = by_tensor_id_.find(tensor.id);
    if (found == by_tensor_id_.end()) return kNone;
    const PlannedValue& value = plan_.values[found->second];
    if (value.tensor->View() != tensor.View() || value.is_wrapped_number) return kNone;
    if (!HasData(tensor)) return found->second;
    const auto allocation = allocations_.find(tensor.storage);
    const bool is_current =
        allocation != allocations_.end() && allocation->second.storage == value.storage;
    return is_current ? found->second : kNone;
  }

  // Whether a tensor that no node returned can be a view of `allocation`, rather than an unrelated
  // tensor at a reused address. A generated input's true size is unknown, so any extent fits it.
  bool CanHold(const Allocation& allocation, const RecordedTensor& tensor) const {
    const PlannedStorage& storage = plan_.storages[allocation.storage];
    return (allocation.dtypes & BitOf(tensor.dtype())) != 0 &&
           (storage.is_input ? !LooksLikeNumber(*storage.first_tensor)
                             : tensor.EndByte() <= storage.bytes);
  }

  ValueIndex DefineOutput(const RecordedTensor& output) {
    if (!output.is_defined()) return kNone;
    const auto same = std::ranges::lower_bound(inputs_by_id_, output.id, {}, &Input::id);
    if (same != inputs_by_id_.end() && same->id == output.id) {
      const ValueIndex value = step_.inputs[same->position];
      if (same->tensor->View() == output.View()) return by_tensor_id_[output.id] = value;
      Forget(*same->tensor, value);  // t_ or resize_ changed this tensor in place.
    }
    if (!HasData(output)) return AddDataless(output, /*is_input=*/false);
    // An empty view gets no storage in the plan, so allocate one if resize_ makes it non-empty.
    if (!allocations_.contains(output.storage)) Allocate(output, /*is_input=*/false);
    return AddView(output, /*fits=*/IsBroadcastView(nodes_[step_.node], output));
  }

  void Forget(const RecordedTensor& tensor, ValueIndex value) {
    const auto object = by_tensor_id_.find(plan_.values[value].tensor->id);
    if (object != by_tensor_id_.end() && object->second == value) by_tensor_id_.erase(object);
    const auto allocation = allocations_.find(tensor.storage);
    if (allocation != allocations_.end()) allocation->second.values.erase(GeometryOf(tensor));
  }

  void Retire(std::int64_t storage_id) {
    const auto found = allocations_.find(storage_id);
    if (found == allocations_.end()) return;
    step_.reclaims.push_back(found->second.storage);
    allocations_.erase(found);
  }

  void Allocate(const RecordedTensor& tensor, bool is_input) {
    Retire(tensor.storage);
    allocations_.emplace(tensor.storage,
                         Allocation{.storage = static_cast<StorageIndex>(plan_.storages.size()),
                                    .values = std::pmr::map<Geometry, ValueIndex>(&memory_)});
    plan_.storages.push_back({.first_tensor = &tensor, .is_input = is_input});
  }

  ValueIndex AddView(const RecordedTensor& tensor, bool fits = false) {
    Allocation& allocation = allocations_.at(tensor.storage);
    allocation.dtypes |= BitOf(tensor.dtype());
    PlannedStorage& storage = plan_.storages[allocation.storage];
    if (!fits) storage.bytes = std::max(storage.bytes, tensor.EndByte());
    return allocation.values[GeometryOf(tensor)] = AddValue(tensor, allocation.storage);
  }

  ValueIndex AddDataless(const RecordedTensor& tensor, bool is_input) {
    plan_.storages.push_back({.first_tensor = &tensor, .is_input = is_input});
    const ValueIndex value = AddValue(tensor, static_cast<StorageIndex>(plan_.storages.size() - 1));
    if (tensor.is_sparse()) latest_sparse_[tensor.layout] = value;
    return value;
  }

  ValueIndex AddValue(const RecordedTensor& tensor, StorageIndex storage) {
    plan_.values.push_back({.tensor = &tensor, .storage = storage});
    return by_tensor_id_[tensor.id] = static_cast<ValueIndex>(plan_.values.size() - 1);
  }

  // Marks the 0-dim inputs that were Python numbers. They are recognized by the result's dtype: a
  // real 0-dim tensor would have promoted the result to the tensor's dtype.
  void MarkWrappedNumbers(const Node& node, ValueIndex first_new_value) {
    std::uint64_t results = 0;
    ForEachTensor(node.outputs,
                  [&](const RecordedTensor& output) { results |= BitOf(output.dtype()); });
    for (std::size_t i = 0; i < step_.inputs.size(); ++i) {
      if (step_.inputs[i] == kNone || step_.accesses[i] != Access::kRead) continue;
      PlannedValue& value = plan_.values[step_.inputs[i]];
      const RecordedTensor& tensor = *value.tensor;
      const bool is_first_use = step_.inputs[i] >= first_new_value;
      if (!is_first_use || !LooksLikeNumber(tensor) || !plan_.storages[value.storage].is_input) {
        continue;
      }
      value.is_wrapped_number = (results & BitOf(tensor.dtype())) == 0 ||
                                (tensor.dtype() == DType::kInt64 && step_.inputs.size() > 1);
    }
  }

  // Sets the step's scratch bytes from the allocations inside `outer`. If one of those reuses an
  // address, the earlier storage at that address must have been freed, so it is forgotten.
  void RetireScratch(const Node& outer) {
    std::map<std::int64_t, std::int64_t> scratch;
    const auto inner = tree_.descendants(step_.node);
    for (std::size_t i = 0; i < inner.size(); ++i) {
      const Node& node = nodes_[inner[i]];
      if (copies_.contains(inner[i])) {
        i += tree_.descendants(inner[i]).size();
        continue;
      }
      if (node.outputs.empty() || !AllocatesOutputs(node)) continue;
      ForEachTensor(node.outputs, [&](const RecordedTensor& output) {
        if (!HasData(output) || SharesInputStorage(node, output) ||
            SharesInputStorage(outer, output)) {
          return;
        }
        Retire(output.storage);
        scratch[output.storage] = std::max(scratch[output.storage], output.EndByte());
      });
    }
    ForEachTensor(outer.outputs,
                  [&](const RecordedTensor& output) { scratch.erase(output.storage); });
    for (const auto& [id, bytes] : scratch) {
      step_.scratch_bytes = SaturatingAdd(step_.scratch_bytes, bytes);
    }
    if (const auto peak = PeakOfTemporaries(*plan_.program, step_.node)) {
      step_.scratch_bytes = *peak;
    }
  }

  const CallTree& tree_;
  Plan& plan_;
  NodeSpan nodes_;
  Step step_;                                   // The step being built.
  std::vector<Input> inputs_by_id_;             // The defined inputs of `step_`, sorted by id.
  std::pmr::monotonic_buffer_resource memory_;  // Frees the maps' many small nodes at once.
  std::pmr::unordered_map<std::int64_t, Allocation> allocations_{&memory_};
  std::pmr::unordered_map<std::int64_t, ValueIndex> by_tensor_id_{&memory_};
  std::unordered_map<const TensorLayout*, ValueIndex> latest_sparse_;
  std::vector<int> call_numbers_;         // Each node's index in Plan::comms, or kNone.
  std::unordered_set<NodeIndex> copies_;  // Copies for backward that already have a step.
  std::vector<bool> is_used_;             // For each value.
  const RecordedCall* last_call_ = nullptr;
};

}  // namespace

void LinkDataflow(Plan& plan) { Linker(plan).Link(plan.program->comms); }

}  // namespace et
