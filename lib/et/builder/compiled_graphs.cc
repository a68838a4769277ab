#include <nlohmann/json.hpp>

#include <algorithm>
#include <map>
#include <set>
#include <utility>
#include <vector>

#include "et/builder/graph_call.h"
#include "et/builder/unseen_code.h"
#include "et/ops/added_ops.h"
#include "et/ops/comm_ops.h"
#include "et/ops/labels.h"

namespace et {
namespace {

// Cuts a saved graph into parts at its collectives and waits. Those keep their recorded nodes, so
// they are matched across ranks and run on the replay's groups like any other collective.
class GraphCutter {
 public:
  GraphCutter(Builder& builder, NodeIndex label, const SavedGraph& graph,
              std::span<const RecordedTensor> inputs, std::optional<std::filesystem::path> trusted)
      : builder_(builder),
        trusted_(std::move(trusted)),
        nodes_(builder.nodes()),
        label_(label),
        call_(graph, builder, inputs),
        is_placed_(graph.operators.size()),
        is_ready_(graph.tensors.size(), true) {
    for (const SavedGraph::Operator& op : graph.operators) {
      const OpSchema* const schema = builder.arena().InternSchema(op.schema);
      operators_.push_back({.name = schema->name, .schema = schema});
      for (const std::size_t result : op.results) is_ready_[result] = false;
    }
  }

  Status Run(NodeIndex results) {
    const CallTree& tree = builder_.tree();
    const auto inner = tree.descendants(label_);
    std::vector<NodeIndex> superseded;
    for (std::size_t i = 0; i < inner.size(); ++i) {
      const Node& node = nodes_[inner[i]];
      if (IsFunctionalCollective(node) || IsWaitTensor(node)) {
        if (IsWaitTensor(node)) {
          CutAtWait(inner[i]);
        } else if (!CutAtCollective(inner[i])) {
          return CollectivesDiffer();
        }
        i += tree.descendants(inner[i]).size();
      } else if (IsC10dOperator(node) || IsParamComms(node)) {
        return TraceError("an operator in its graph makes a collective of its own");
      } else if (!IsBackendRange(node)) {
        superseded.push_back(inner[i]);
      }
    }
    has_ended_ = true;
    parts_.push_back({TakeReady(operators_.size()), {label_}});
    if (std::ranges::count(is_placed_, false) > 0) return CollectivesDiffer();

    for (const auto& [storage, at, to] : renames_) builder_.Rename(storage, at, to);
    ReturnOutputs(results);
    const std::int64_t record_id = parts_.size() == 1 ? nodes_[label_].record_id : 0;
    for (const Part& part : parts_) AddPart(part, record_id);
    for (const NodeIndex node : superseded) builder_.Set(node, Standing::kSuperseded);
    builder_.Set(label_, Standing::kDescribed);
    return Ok();
  }

 private:
  struct Part {
    std::vector<std::size_t> operators;
    Builder::Slot slot;
  };
  struct Renaming {
    std::int64_t storage;
    NodeIndex at;
    std::int64_t to;
  };

  // A Triton kernel is a call of its own, between the parts before and after it.
  void AddPart(const Part& part, std::int64_t record_id) {
    std::vector<std::size_t> operators;
    const auto add_operators = [&] {
      if (operators.empty()) return;
      call_.AddPart(std::exchange(operators, {}), part.slot, kCompiledGraphOp, kCompiledGraphOp,
                    std::exchange(record_id, 0));
    };
    for (const std::size_t op : part.operators) {
      if (!TritonCallOf(op)) {
        operators.push_back(op);
        continue;
      }
      add_operators();  // This may give the kernel's tensors their final ids.
      if (const std::optional<Node> kernel = TritonCallOf(op)) builder_.Add(part.slot, {*kernel});
    }
    add_operators();
  }

  std::optional<Node> TritonCallOf(std::size_t op) {
    if (!trusted_ || op >= operators_.size() || operators_[op].name != kTritonInGraphOp ||
        saved(op).inputs.empty()) {
      return std::nullopt;
    }
    std::vector<RecordedTensor> tensors;
    for (const std::size_t used : saved(op).uses) tensors.push_back(call_.tensor(used));
    return MakeTritonCall(builder_, nlohmann::json::parse(saved(op).inputs[0].text, nullptr, false),
                          "triton_kernel", tensors, *trusted_);
  }

  static Error CollectivesDiffer() {
    return TraceError("its saved graph has other collectives than it ran");
  }
  const SavedGraph::Operator& saved(std::size_t op) const { return call_.graph().operators[op]; }

  void Place(std::size_t op) {
    is_placed_[op] = true;
    for (const std::size_t result : saved(op).results) is_ready_[result] = true;
  }

  bool InputsAreReady(std::size_t op) const {
    return std::ranges::all_of(saved(op).uses, [&](std::size_t used) { return is_ready_[used]; });
  }

  void PlaceWait(std::size_t op) {
    Place(op);
    for (std::size_t i = 0; i < std::min(saved(op).uses.size(), saved(op).results.size()); ++i) {
      call_.Tie(saved(op).results[i], call_.tensor(saved(op).uses[i]));
    }
  }

  // Returns the operators before `end` whose inputs are ready, and marks them as placed. The others
  // are left for a later part, because Inductor may run a wait, and whatever depends on that wait,
  // later than the graph lists it.
  std::vector<std::size_t> TakeReady(std::size_t end) {
    std::vector<std::size_t> ready;
    while (first_unplaced_ < end && is_placed_[first_unplaced_]) ++first_unplaced_;
    for (std::size_t op = first_unplaced_; op < end; ++op) {
      if (is_placed_[op] || IsFunctionalCollective(operators_[op]) || !InputsAreReady(op)) continue;
      if (!IsWaitTensor(operators_[op])) {
        Place(op);
        ready.push_back(op);
      } else if (has_ended_ || IsAwaited(op)) {
        PlaceWait(op);
      }
    }
    return ready;
  }

  // Whether no collective is still in flight on the input of `wait`.
  bool IsAwaited(std::size_t wait) const {
    return std::ranges::none_of(saved(wait).uses, [&](std::size_t used) {
      return in_flight_.contains(call_.tensor(used).storage);
    });
  }

  void Rename(const RecordedTensor& recorded, NodeIndex at, std::int64_t to) {
    if (!HasData(recorded)) return;
    renames_.push_back({recorded.storage, at, to});
    buffers_[recorded.storage] = to;
  }

  bool IsUsedElsewhere(std::size_t tensor, std::size_t op) const {
    const auto shares = [&](std::size_t other) {
      return call_.tensor(other).storage == call_.tensor(tensor).storage;
    };
    for (std::size_t other = first_unplaced_; other < operators_.size(); ++other) {
      if (other != op && !is_placed_[other] && std::ranges::any_of(saved(other).uses, shares)) {
        return true;
      }
    }
    return call_.AliasesInput(tensor) || std::ranges::any_of(call_.graph().outputs, shares);
  }

  // Matches the recorded collective with the graph's next one, and returns false if they differ.
  // Inductor keeps the order of collectives, but may run one in place, on a copy if necessary.
  bool CutAtCollective(NodeIndex index) {
    std::size_t op = first_unplaced_;
    while (op < operators_.size() && (is_placed_[op] || !IsFunctionalCollective(operators_[op]))) {
      ++op;
    }
    const Node& node = nodes_[index];
    if (op == operators_.size() ||
        FindFunctionalCollective(node.name) != FindFunctionalCollective(operators_[op].name)) {
      return false;
    }
    Part part{TakeReady(op), {builder_.tree().parent(index), index}};
    const std::vector<std::size_t> uses = saved(op).uses;
    const std::vector<std::size_t> results = saved(op).results;
    const TensorList inputs = TensorsOf(node.inputs);
    const TensorList outputs = TensorsOf(node.outputs);
    if (!InputsAreReady(op) || inputs.size() < uses.size() || outputs.size() != results.size()) {
      return false;
    }
    for (std::size_t i = 0; i < uses.size(); ++i) {
      std::size_t sent = uses[i];
      RecordedTensor buffer = *inputs[i];
      if (buffer.layout->shape != call_.tensor(sent).layout->shape) return false;
      const bool is_in_place =
          std::ranges::count(outputs, buffer.storage, &RecordedTensor::storage) > 0;
      const bool needs_copy =
          call_.AliasesInput(sent)
              ? builder_.Renamed(buffer, label_).storage != call_.tensor(sent).storage
              : buffer.offset != call_.tensor(sent).offset ||
                    (is_in_place && IsUsedElsewhere(sent, op));
      if (needs_copy) {
        part.operators.push_back(call_.graph().operators.size());
        sent = call_.Copy(sent);
      }
      Rename(buffer, index, call_.tensor(sent).storage);
      buffer.storage = call_.tensor(sent).storage;
      call_.Return(sent, buffer);
    }
    for (std::size_t i = 0; i < results.size(); ++i) {
      RecordedTensor result = *outputs[i];
      if (result.layout->shape != call_.tensor(results[i]).layout->shape) return false;
      const auto sent = std::span(inputs).first(uses.size());
      if (std::ranges::count(sent, result.storage, &RecordedTensor::storage) == 0) {
        Rename(result, index, builder_.NewId());
      }
      if (HasData(result)) result.storage = buffers_[result.storage];
      result.id = builder_.NewId();
      call_.Tie(results[i], result);
      in_flight_.insert(result.storage);
    }
    Place(op);
    parts_.push_back(std::move(part));
    return true;
  }

  void CutAtWait(NodeIndex index) {
    std::set<std::int64_t> awaited;
    ForEachTensor(nodes_[index].inputs, [&](const RecordedTensor& input) {
      const auto buffer = buffers_.find(input.storage);
      awaited.insert(buffer != buffers_.end() ? buffer->second
                                              : builder_.Renamed(input, label_).storage);
    });
    const auto is_this_wait = [&](std::size_t op) {
      return !is_placed_[op] && IsWaitTensor(operators_[op]) && InputsAreReady(op) &&
             !saved(op).uses.empty() && awaited.contains(call_.tensor(saved(op).uses[0]).storage);
    };
    std::size_t op = first_unplaced_;
    while (op < operators_.size() && !is_this_wait(op)) ++op;
    if (op < operators_.size()) {
      parts_.push_back({TakeReady(op), {builder_.tree().parent(index), index}});
      PlaceWait(op);
    }
    for (const std::int64_t storage : awaited) in_flight_.erase(storage);
  }

  // Gives the graph's outputs new storage ids. The recorded ids are ambiguous, because an output
  // may reuse the address of an input that was freed or donated during the call.
  void ReturnOutputs(NodeIndex results) {
    std::map<std::int64_t, std::int64_t> storages;  // New ids, by recorded id.
    std::set<std::int64_t> taken;
    const TensorList outputs = TensorsOf(nodes_[results].inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      const std::size_t number = call_.graph().outputs[i];
      RecordedTensor output = *outputs[i];
      if (HasData(output)) {
        const auto [entry, is_new] = storages.try_emplace(output.storage);
        if (is_new) {
          const std::int64_t own = call_.tensor(number).storage;
          const bool is_copy =
              call_.AliasesInput(number) && builder_.Renamed(output, label_).storage != own;
          entry->second = is_copy || !taken.insert(own).second ? builder_.NewId() : own;
          builder_.Rename(output.storage, results, entry->second);
        }
        output.storage = entry->second;
      }
      call_.Return(number, output);
    }
    for (const auto& [storage, name] : buffers_) {
      const RecordedTensor before = builder_.Renamed({.storage = storage}, label_);
      if (!storages.contains(storage) && before.storage != name) {
        builder_.Rename(storage, results, builder_.NewId());
      }
    }
  }

  Builder& builder_;
  const std::optional<std::filesystem::path> trusted_;
  const std::vector<Node>& nodes_;
  NodeIndex label_;
  GraphCall call_;
  std::vector<Node> operators_;  // The graph's operators, with only their schemas.
  std::vector<bool> is_placed_;
  std::vector<bool> is_ready_;  // For each tensor.
  std::size_t first_unplaced_ = 0;
  bool has_ended_ = false;
  std::vector<Part> parts_;
  std::vector<Renaming> renames_;
  std::map<std::int64_t, std::int64_t> buffers_;  // Collective buffers: recorded id to new id.
  std::set<std::int64_t> in_flight_;
};

}  // namespace

Status AddCompiledGraph(Builder& builder, NodeIndex label, const SavedGraph& graph,
                        const std::optional<std::filesystem::path>& trusted) {
  const std::vector<Node>& nodes = builder.nodes();
  const auto children = builder.tree().children(label);
  if (children.empty() || !IsResultsLabel(nodes[children.back()])) {
    return TraceError("it did not return");
  }
  const std::span<const Value> outputs = nodes[children.back()].inputs;
  const std::vector<RecordedTensor> inputs = TensorsAt(builder, nodes[label].inputs, label);
  if (!GraphCall::Fit(graph, graph.inputs, inputs) ||
      CountTensors(outputs) != graph.outputs.size() ||
      !GraphCall::Fit(graph, graph.outputs, TensorsAt(builder, outputs, label))) {
    return TraceError("its saved graph has other inputs or outputs than the call");
  }
  return GraphCutter(builder, label, graph, inputs, trusted).Run(children.back());
}

}  // namespace et
