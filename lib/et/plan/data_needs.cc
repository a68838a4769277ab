#include <algorithm>
#include <cmath>
#include <map>
#include <ranges>
#include <set>

#include "et/base/numbers.h"
#include "et/ops/added_ops.h"
#include "et/ops/input_needs.h"
#include "et/plan/passes.h"
#include "et/plan/recorded_needs.h"

namespace et {
namespace {

using Pattern = DataNeed::Pattern;

// Whether the pattern also holds for any slice of a tensor, or any tensor gathered from it.
bool IsElementwise(Pattern pattern) {
  return pattern == Pattern::kAny || pattern == Pattern::kPositive ||
         pattern == Pattern::kProbability;
}

// Merges `other` into `need`. Exact values and non-elementwise patterns describe a whole tensor, so
// they are merged only if `is_whole` says that both needs are about the same elements.
void Narrow(DataNeed& need, const DataNeed& other, bool is_whole) {
  if (other.bounds) {
    const Bounds known = need.bounds.value_or(*other.bounds);
    const Bounds both{std::max(known.min, other.bounds->min),
                      std::min(known.max, other.bounds->max)};
    if (both.min <= both.max) need.bounds = both;
  }
  if (is_whole && other.saved) need.saved = other.saved;
  if (is_whole && !other.values.empty()) need.values = other.values;
  if (is_whole && other.number) need.number = other.number;
  if (other.pattern == Pattern::kAny || !(is_whole || IsElementwise(other.pattern))) return;
  if (need.pattern == Pattern::kPositive && other.pattern == Pattern::kProbability) return;
  need.pattern = other.pattern;
  need.count = other.count;
  need.sparse_dims = other.sparse_dims;
}

class NeedPropagator {
 public:
  explicit NeedPropagator(Plan& plan) : plan_(plan) {}

  // Propagates needs backward, from each consumer to the storages that feed it.
  void Run() {
    for (Step& step : plan_.steps | std::views::reverse) {
      if (step.kind == Step::Kind::kCollective) PropagateThroughCollective(step);
      if (step.kind != Step::Kind::kOperator) continue;
      PropagateThroughOperator(step);
      const Node& node = plan_.NodeOf(step);
      for (const InputNeed& need : HoldsGraph(node) ? NeedsOfGraph(step) : NeedsOf(node)) {
        if (!need.is_local) Apply(step.inputs[need.input], need.need, true);
        if (need.is_required) step.needs.push_back(need);
      }
      for (const InputNeed& recorded : RecordedNeeds(*plan_.program, step.node)) {
        AddRecordedNeed(step, recorded);
      }
    }
    for (const PlannedValue& value : plan_.values) {
      if (value.is_flat) continue;
      std::int64_t& fan_in = plan_.storages[value.storage].fan_in;
      fan_in = std::max(fan_in, FanIn(*value.tensor));
    }
    const auto is_sparse = [](const PlannedStorage& storage) {
      return storage.first_tensor->is_sparse();
    };
    if (std::ranges::any_of(plan_.storages, is_sparse)) ChooseSparseDimensions();
  }

 private:
  // Estimates how many elements a matmul would sum. A 1-D tensor counts as a flat square matrix.
  static std::int64_t FanIn(const RecordedTensor& tensor) {
    constexpr std::int64_t kWidestLayer = 1 << 14;
    const auto shape = tensor.shape();
    const auto root =
        static_cast<std::int64_t>(std::sqrt(std::max(0.0, static_cast<double>(tensor.numel()))));
    return std::min(shape.size() < 2 ? root : Product(shape.subspan(1)), kWidestLayer);
  }

  // Guesses sparse_dim, which traces don't record. A tensor shaped like an embedding's gradient
  // gets dense rows. Any other, such as an adjacency matrix, is sparse in all dimensions.
  void ChooseSparseDimensions() {
    std::set<std::vector<std::int64_t>> gradients;
    for (const Node& node : plan_.nodes()) {
      if (!InfoOf(node).returns_sparse_rows) continue;
      ForEachTensor(node.outputs,
                    [&](const RecordedTensor& output) { gradients.insert(output.layout->shape); });
    }
    for (PlannedStorage& storage : plan_.storages) {
      const RecordedTensor& tensor = *storage.first_tensor;
      if (!tensor.is_sparse() || storage.need.pattern == Pattern::kSparseEntries ||
          gradients.contains(tensor.layout->shape)) {
        continue;
      }
      storage.need.sparse_dims = std::ssize(tensor.shape());
    }
  }

  bool CoversStorage(ValueIndex index) const {
    const PlannedValue& value = plan_.values[index];
    return value.tensor->is_sparse() ||
           BytesOfElements(*value.tensor) == plan_.storages[value.storage].bytes;
  }

  void Apply(ValueIndex value, const DataNeed& need, bool keeps_order) {
    if (value == kNone) return;
    PlannedStorage& storage = plan_.storages[plan_.StorageOf(value)];
    // An nnz need is useless on a computed storage: it is not propagated to the producer's inputs,
    // and it would overwrite a pattern that is propagated.
    if (need.pattern == Pattern::kSparseEntries && !storage.is_input) return;
    Narrow(storage.need, need, keeps_order && CoversStorage(value));
  }

  void Propagate(ValueIndex from, ValueIndex to, bool keeps_order) {
    if (from == kNone) return;
    const DataNeed& need = plan_.storages[plan_.StorageOf(from)].need;
    if (need == DataNeed()) return;
    const bool same_type =
        to != kNone && plan_.values[to].tensor->dtype() == plan_.values[from].tensor->dtype();
    DataNeed passed = need;
    if (!same_type) passed.saved.reset();
    Apply(to, passed, keeps_order && CoversStorage(from));
  }

  void PropagateThroughOperator(const Step& step) {
    const Node& node = plan_.NodeOf(step);
    const Elements elements = InfoOf(node).elements;
    if (elements == Elements::kCopiedToSelf && step.inputs.size() == 2) {
      Propagate(step.inputs[0], step.inputs[1], false);
    }
    const bool copies = elements == Elements::kCopied;
    if (step.outputs.empty() || node.inputs.empty()) return;
    if (!copies && elements != Elements::kRearranged) return;
    for (const ValueIndex input :
         std::span(step.inputs).first(CountTensors(node.inputs.first(1)))) {
      Propagate(step.outputs.front(), input, copies);
    }
  }

  // Returns the constraints that a graph's operators put on its inputs, also via copies and views.
  std::vector<InputNeed> NeedsOfGraph(const Step& step) const {
    const Node& graph = plan_.NodeOf(step);
    std::map<std::int64_t, InputNeed> needs;  // By tensor id.
    const auto ask = [&](const RecordedTensor& tensor, const DataNeed& need, bool is_direct) {
      InputNeed& known =
          needs.try_emplace(tensor.id, InputNeed{.is_required = false}).first->second;
      Narrow(known.need, need, is_direct);
      known.is_required = known.is_required || is_direct;
    };
    const TensorList outputs = TensorsOf(graph.outputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      if (step.outputs[i] == kNone) continue;
      ask(*outputs[i], plan_.storages[plan_.StorageOf(step.outputs[i])].need, false);
    }
    for (const NodeIndex index : plan_.program->tree.children(step.node) | std::views::reverse) {
      const Node& node = plan_.nodes()[index];
      const TensorList inputs = TensorsOf(node.inputs);
      for (const InputNeed& need : NeedsOf(node)) {
        ask(*inputs[need.input], need.need, need.is_required);
      }
      const RecordedTensor* const result = FirstResult(node);
      if (result == nullptr || !needs.contains(result->id) ||
          (InfoOf(node).elements == Elements::kComputed && !OnlyViews(node))) {
        continue;
      }
      const DataNeed passed = needs[result->id].need;
      for (const RecordedTensor* input : inputs) {
        if (input->dtype() == result->dtype() || inputs.size() == 1) ask(*input, passed, false);
      }
    }
    std::vector<InputNeed> of_inputs;
    const TensorList inputs = TensorsOf(graph.inputs);
    for (std::size_t i = 0; i < inputs.size(); ++i) {
      const auto found = needs.find(inputs[i]->id);
      if (found == needs.end() || found->second.need == DataNeed()) continue;
      of_inputs.emplace_back(found->second).input = i;
    }
    return of_inputs;
  }

  void PropagateThroughCollective(const Step& step) {
    // Unconstrained integers would all be 1, which would hide data from a wrong peer or offset.
    constexpr Bounds kVariedIntegers{0, 7};
    const bool has_own_outputs = step.outputs != step.inputs && !step.outputs.empty();
    for (const ValueIndex input : step.inputs) {
      if (has_own_outputs) Propagate(step.outputs.front(), input, false);
      DataNeed& need = plan_.storages[plan_.StorageOf(input)].need;
      if (plan_.options.mode == Mode::kComm && IsInteger(plan_.values[input].tensor->dtype())) {
        need.bounds = kVariedIntegers;
      }
    }
  }

  // Adds recorded values to a step's needs. If the operator already constrains this input, the
  // values join that constraint, so they are used even if an earlier step computes the input.
  void AddRecordedNeed(Step& step, const InputNeed& recorded) {
    Apply(step.inputs[recorded.input], recorded.need, true);
    const auto required = std::ranges::find(step.needs, recorded.input, &InputNeed::input);
    if (required == step.needs.end()) {
      if (recorded.is_required) step.needs.push_back(recorded);
    } else if (required->is_local) {
      return;  // A local need is made to fit the other inputs' needs; the job's data may not fit.
    } else if (recorded.is_required) {
      *required = recorded;
    } else if (recorded.need.saved) {
      required->need.saved = recorded.need.saved;
    } else if (!recorded.need.values.empty()) {
      required->need.values = recorded.need.values;
    }
  }

  Plan& plan_;
};

}  // namespace

void DeriveDataNeeds(Plan& plan) { NeedPropagator(plan).Run(); }

}  // namespace et
