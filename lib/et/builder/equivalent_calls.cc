#include <nlohmann/json.hpp>

#include <algorithm>
#include <numeric>
#include <ranges>

#include "et/base/text.h"
#include "et/builder/graph_call.h"
#include "et/builder/unseen_code.h"
#include "et/ops/added_ops.h"
#include "et/ops/comm_ops.h"
#include "et/ops/equivalents.h"
#include "et/ops/labels.h"

namespace et {
namespace {

const Equivalent* FindEquivalent(const Node& node) {
  // Matching patterns is slow and a trace repeats a few names, so cache the results.
  static thread_local std::map<std::string, const Equivalent*, std::less<>> known;
  constexpr std::size_t kMostKnown = 4096;
  if (const auto found = known.find(node.name); found != known.end()) return found->second;
  const auto all = Equivalents();
  const auto found = std::ranges::find_if(
      all, [&](const Equivalent& entry) { return MatchesAny(entry.names, node.name); });
  if (known.size() == kMostKnown) known.clear();
  return known[std::string(node.name)] = found != all.end() ? &*found : nullptr;
}

// Binds the still unbound size and dtype symbols in `declared` to the sizes and dtype of `real`.
// The symbol "..." matches all the dimensions that the other symbols leave over.
void BindNames(const nlohmann::json& declared, const RecordedTensor& real, GraphSymbols& symbols) {
  const std::string dtype = declared["dtype"];
  symbols.dtypes.try_emplace(dtype, real.dtype());
  std::span<const std::int64_t> rest = real.shape();
  std::size_t left = declared["shape"].size();
  for (const nlohmann::json& size : declared["shape"]) {
    if (rest.size() < left) return;
    const std::size_t count = size == "..." ? rest.size() - left + 1 : 1;
    if (size.is_string() && !Contains(size.get<std::string>(), " ")) {
      symbols.sizes.try_emplace(size, rest.begin(), rest.begin() + static_cast<int>(count));
    }
    rest = rest.subspan(count);
    --left;
  }
}

class EquivalentFinder {
 public:
  explicit EquivalentFinder(Builder& builder)
      : builder_(builder), nodes_(builder.nodes()), tree_(builder.tree()) {}

  void Run() {
    may_be_sharded_ = std::ranges::any_of(nodes_, SuggestsSharding);
    for (NodeIndex index = 0; index < std::ssize(nodes_); ++index) {
      const Node& node = nodes_[index];
      if (builder_.StandingOf(index) != Standing::kRecorded || IsAten(node.name)) continue;
      if (IsBackwardFunction(node) && IsAccumulateGrad(node)) NoteGradient(index);
      const Equivalent* const entry = FindEquivalent(node);
      if (entry == nullptr || tree_.IsTall(index) || IsInsideOperator(index)) continue;
      if (entry->inputs == "gradient") {
        AddForEachGradient(*entry, index);
      } else {
        AddForCall(*entry, index);
      }
    }
  }

 private:
  bool IsInsideOperator(NodeIndex index) const {
    const NodeIndex parent = tree_.parent(index);
    return parent != kNoNode && nodes_[parent].schema != nullptr;
  }

  // Whether the label's operators already do the work. A function may share a fused kernel's name
  // and still be written with ordinary operators.
  bool ComputesInside(NodeIndex label) const {
    return std::ranges::any_of(tree_.children(label), [&](NodeIndex child) {
      const Node& node = nodes_[child];
      if (IsLabel(node) || IsC10dOperator(node) || !ComputesBySchema(node) || OnlyViews(node)) {
        return false;
      }
      // Ignore sums over rows, which are bias gradients, and copies, which only prepare inputs.
      const auto is_float_matrix = [](const RecordedTensor& result) {
        return IsFloat(result.dtype()) && result.shape().size() > 1;
      };
      return !IsAten(node.name) ||
             (InfoOf(node).elements == Elements::kComputed &&
              (node.outputs.empty() || AnyTensor(node.outputs, is_float_matrix)));
    });
  }

  static bool SuggestsSharding(const Node& node) {
    const auto call = IsAten(node.name) ? std::nullopt : FindC10dOperator(node.name);
    return call && call->first != CollectiveKind::kAllReduce &&
           call->first != CollectiveKind::kBarrier && !IsTransfer(call->first);
  }

  // Records the gradient that an AccumulateGrad leaves in its parameter: the incoming one, or the
  // existing gradient that the incoming one is added to.
  void NoteGradient(NodeIndex label) {
    const auto children = tree_.children(label);
    const TensorList given = TensorsOf(nodes_[label].inputs);
    if (given.size() != 1 || !HasData(*given[0])) {
      knows_gradients_ = false;
      return;
    }
    const Node* const first = children.empty() ? nullptr : &nodes_[children.front()];
    const RecordedTensor* const kept = first != nullptr ? FirstResult(*first) : nullptr;
    const RecordedTensor& gradient = kept != nullptr ? *kept : *given[0];
    const bool is_added = kept != nullptr && first->name.ends_with('_');
    const bool is_new =
        gradients_.emplace(std::pair(gradient.storage, gradient.offset), &gradient).second;
    knows_gradients_ = knows_gradients_ && (is_new || is_added);
  }

  void AddForEachGradient(const Equivalent& entry, NodeIndex step) {
    const auto gradients = std::exchange(gradients_, {});
    const auto is_on_host = [](const auto& each) { return each.second->is_on_host(); };
    if (!std::exchange(knows_gradients_, true) || may_be_sharded_ || gradients.empty() ||
        std::ranges::any_of(gradients, is_on_host) || ComputesInside(step)) {
      return;
    }
    for (const auto& [place, gradient] : gradients) {
      if (!Add(entry, step, {builder_.Renamed(*gradient, step)})) return;
    }
    builder_.Set(step, Standing::kDescribed);
  }

  // Returns the input tensor at position `selector`, or the largest in the argument of that name.
  static const RecordedTensor* SelectInput(const Node& node, std::string_view selector) {
    const auto position = ParseInteger<std::size_t>(selector);
    const TensorList tensors =
        position ? TensorsOf(node.inputs) : TensorsOf(node.Argument(selector));
    if (position) return *position < tensors.size() ? tensors[*position] : nullptr;
    return tensors.empty() ? nullptr : std::ranges::max(tensors, {}, &RecordedTensor::numel);
  }

  // Pops the latest forward call that matches `backward`, as autograd runs in reverse order.
  NodeIndex TakeForward(const Equivalent& entry, const Node& backward) {
    const RecordedTensor* const gradient = SelectInput(backward, "0");
    for (auto at = forwards_.rbegin(); gradient != nullptr && at != forwards_.rend(); ++at) {
      const auto [index, numel] = *at;
      const std::string_view name = nodes_[index].name;
      if (numel == gradient->numel() && (entry.forward.empty() ? backward.name.starts_with(name)
                                                               : MatchesAny(entry.forward, name))) {
        forwards_.erase(std::next(at).base());
        return index;
      }
    }
    return kNoNode;
  }

  void AddForCall(const Equivalent& entry, NodeIndex index) {
    constexpr std::string_view kForward = "forward.";
    const Node& node = nodes_[index];
    const NodeIndex forward = Contains(entry.inputs, kForward) ? TakeForward(entry, node) : kNoNode;
    std::vector<RecordedTensor> inputs;
    for (const std::string_view choices : SplitAtSpaces(entry.inputs)) {
      std::optional<RecordedTensor> largest;
      for (const auto choice : std::views::split(choices, '|')) {
        std::string_view selector(choice.begin(), choice.end());
        const NodeIndex from = selector.starts_with(kForward) ? forward : index;
        if (selector.starts_with(kForward)) selector.remove_prefix(kForward.size());
        const RecordedTensor* const found =
            from != kNoNode ? SelectInput(nodes_[from], selector) : nullptr;
        if (found != nullptr && HasData(*found) &&
            (!largest || found->numel() > largest->numel())) {
          largest = builder_.Renamed(*found, from);
        }
      }
      if (!largest) return;
      inputs.push_back(*largest);
    }
    if (!IsLabel(node)) {
      Add(entry, index, inputs);
    } else if (!inputs.front().is_on_host() && !ComputesInside(index) &&
               Add(entry, index, inputs)) {
      builder_.Set(index, Standing::kDescribed);
    }
  }

  // Finds the first child of `label`, not in `taken`, that allocates the wanted dtype and numel.
  NodeIndex FindBuffer(NodeIndex label, const TensorLayout& wanted,
                       const std::vector<NodeIndex>& taken) const {
    for (const NodeIndex child : tree_.children(label)) {
      const RecordedTensor* const buffer = FirstResult(nodes_[child]);
      if (buffer != nullptr && OnlyAllocates(nodes_[child]) && buffer->dtype() == wanted.dtype &&
          buffer->numel() == wanted.numel && std::ranges::count(taken, child) == 0) {
        return child;
      }
    }
    return kNoNode;
  }

  bool Add(const Equivalent& entry, NodeIndex index, const std::vector<RecordedTensor>& inputs) {
    const Node& node = nodes_[index];
    const auto declared = nlohmann::json::parse(entry.graph);
    std::vector<RecordedTensor> outputs = TensorsAt(builder_, node.outputs, index);
    GraphSymbols symbols{.device = inputs.front().layout->device};
    const auto bind = [&](const nlohmann::json& numbers, std::span<const RecordedTensor> real) {
      for (std::size_t i = 0; i < std::min(numbers.size(), real.size()); ++i) {
        BindNames(declared["tensors"][numbers[i].get<std::size_t>()], real[i], symbols);
      }
    };
    bind(declared["inputs"], inputs);
    bind(declared["outputs"], outputs);
    if (entry.sizes != nullptr) entry.sizes(symbols);
    Result<SavedGraph> graph = ReadSavedGraph(entry.graph, {}, symbols);
    if (!graph.ok() || !GraphCall::Fit(*graph, graph->inputs, inputs) ||
        !ReshapesKeepNumel(*graph)) {
      return false;
    }
    Builder::Slot slot{index};
    if (IsLabel(node)) {
      std::vector<NodeIndex> buffers;
      for (const std::size_t output : graph->outputs) {
        const TensorLayout& layout = graph->tensors[output].layout;
        const NodeIndex buffer = buffers.emplace_back(FindBuffer(index, layout, buffers));
        if (buffer == kNoNode) return false;
        // The output is a view in the graph's shape. Later nodes still see the buffer's own shape.
        outputs.push_back(builder_.Renamed(*FirstResult(nodes_[buffer]), buffer));
        if (outputs.back().layout->shape != layout.shape) {
          outputs.back().layout = builder_.arena().Intern(layout);
        }
      }
      const auto children = tree_.children(index);
      const auto next = buffers.empty()
                            ? children.end()
                            : std::ranges::upper_bound(children, std::ranges::max(buffers));
      if (next != children.end()) slot.before = *next;
    }
    if (!GraphCall::Fit(*graph, graph->outputs, outputs)) return false;
    if (!outputs.empty() && !IsBackwardFunction(node)) {
      forwards_.emplace_back(index, outputs[0].numel());
    }
    std::vector<std::size_t> operators(graph->operators.size());
    std::iota(operators.begin(), operators.end(), 0);
    GraphCall call(*std::move(graph), builder_, inputs);
    for (std::size_t i = 0; i < outputs.size(); ++i) {
      outputs[i].id = builder_.NewId();
      call.Tie(call.graph().outputs[i], outputs[i]);
      call.Return(call.graph().outputs[i], outputs[i]);
    }
    call.AddPart(operators, slot, kEquivalentOp, node.name);
    return true;
  }

  // Sizes come from integer division. If one was rounded, a reshape's input and output numel
  // differ, so reject the equivalent.
  bool ReshapesKeepNumel(const SavedGraph& graph) const {
    return std::ranges::all_of(graph.operators, [&](const SavedGraph::Operator& op) {
      return !builder_.arena().InternSchema(op.schema)->IndexOf("shape") ||
             graph.tensors[op.uses[0]].layout.numel == graph.tensors[op.results[0]].layout.numel;
    });
  }

  Builder& builder_;
  const std::vector<Node>& nodes_;
  const CallTree& tree_;
  std::vector<std::pair<NodeIndex, std::int64_t>> forwards_;  // Forward calls and result numels.
  // The gradients since the last optimizer step, by storage and offset.
  std::map<std::pair<std::int64_t, std::int64_t>, const RecordedTensor*> gradients_;
  bool knows_gradients_ = true;
  bool may_be_sharded_ = false;  // If so, an optimizer updates only this rank's shard.
};

}  // namespace

bool MayHaveEquivalent(const Node& node) { return FindEquivalent(node) != nullptr; }

void AddEquivalents(Builder& builder) { EquivalentFinder(builder).Run(); }

}  // namespace et
