#include <fmt/format.h>

#include <algorithm>
#include <set>

#include "et/evidence/hidden_work.h"
#include "et/ops/labels.h"

namespace et {
namespace {

bool HoldsSeveralFloats(const RecordedTensor& tensor) {
  return IsFloat(tensor.dtype()) && tensor.numel() > 1;
}

// Follows the input of an autograd function or an extension operator through the operators inside
// it. If the input reaches no result, a hidden kernel must have computed the result.
class InputTracker {
 public:
  InputTracker(const Program& program, const StorageFlow& flow, const StorageFlow::Scope& scope)
      : program_(program), flow_(flow), scope_(scope), node_(program.nodes[scope.node]) {}

  void Run(HiddenWork& found) {
    if (!ChooseInputs() || OnlyMakesAnEmptyResult()) return;
    for (std::int32_t number = scope_.first_event; number <= scope_.last_event; ++number) {
      const StorageFlow::Event& event = flow_.events[number];
      if (event.node != scope_.node && program_.tree.IsWithin(event.node, scope_.node)) {
        Follow(event);
      }
    }
    const bool reaches_result =
        is_consumed_ || std::ranges::any_of(derived_, [&](std::int32_t allocation) {
          return !inputs_.contains(allocation) && IsUsedLater(allocation);
        });
    const bool is_passed_on =
        IsBackwardFunction(node_)
            ? std::ranges::any_of(inputs_, [&](std::int32_t input) { return IsUsedLater(input); })
            : ends_with_view_;
    const auto kept =
        std::ranges::find_if(zeros_, [&](const auto& zeros) { return IsUsedLater(zeros.first); });
    if (kept != zeros_.end()) {
      found.Add(scope_.node, !reaches_result && !is_passed_on,
                fmt::format("returns {}, in which nothing recorded wrote more than zeros",
                            ToText(*kept->second)));
    }
    if (!IsBackwardFunction(node_) && !untouched_.empty() &&
        (unexplained_ != nullptr || !zeros_.empty())) {
      // An unread input alone proves nothing: a weight may be passed only to be saved for backward.
      found.Add(
          scope_.node, !touches_an_input_ && !is_read_ && unexplained_ != nullptr,
          fmt::format("never reads its input {}, and uses {}, which nothing in it computed",
                      ToText(*untouched_.begin()->second),
                      ToText(unexplained_ != nullptr ? *unexplained_ : *zeros_.begin()->second)));
    }
    if (reaches_result || is_passed_on) return;
    const std::string input = ToText(*input_);
    if (IsBackwardFunction(node_) && !is_read_) {
      // An unread gradient is not always proof: a loss may have computed its gradients in the
      // forward pass, and autograd.grad() takes a view of a gradient without recording a node.
      found.Add(scope_.node, (input_->numel() > 1 && !touches_an_input_) || !zeros_.empty(),
                fmt::format("never reads the gradient that it receives, {}", input));
    } else if (!is_read_ && (!zeros_.empty() || !has_operator_on_data_)) {
      found.Add(scope_.node, true, fmt::format("never reads its input, {}", input));
    } else if (!IsBackwardFunction(node_) && NextOperatorReadsTensorWithNoProducer()) {
      found.Add(scope_.node, true, "returns a result that nothing recorded made");
    }
  }

 private:
  // Chooses the inputs to follow: every gradient of a backward function, else the first float
  // tensor, as later ones may be passed only for autograd. Returns false if none can be followed.
  bool ChooseInputs() {
    const StorageFlow::Event& own =
        flow_.events[IsLabel(node_) ? scope_.first_event : scope_.last_event];
    for (const StorageFlow::Use& use : flow_.UsesOf(own)) {
      const bool is_input = node_.HasInputIn(use.tensor->storage);
      const bool is_float_input = is_input && HoldsSeveralFloats(*use.tensor);
      if (!is_input) results_.insert(use.allocation);
      if (is_float_input) untouched_[use.allocation] = use.tensor;
      if (!IsBackwardFunction(node_) && (input_ != nullptr || !is_float_input)) continue;
      if (input_ == nullptr || use.tensor->numel() > input_->numel()) input_ = use.tensor;
      inputs_.insert(use.allocation);
    }
    derived_ = inputs_;
    // Give up on sparse tensors and wrapper subclasses, whose data is in another storage.
    const auto is_wrapper = [&](const RecordedTensor& tensor) {
      return tensor.is_sparse() ||
             (tensor.is_defined() && tensor.numel() > 0 && tensor.storage == program_.null_storage);
    };
    return input_ != nullptr && !AnyTensor(node_.inputs, is_wrapper);
  }

  // Whether the function only allocates a 0-element tensor, as checkpointing's input saver does.
  bool OnlyMakesAnEmptyResult() const {
    const auto inner = program_.tree.children(scope_.node);
    if (inner.size() != 1 || !IsLabel(node_) || IsBackwardFunction(node_)) return false;
    const Node& only = program_.nodes[inner.front()];
    return OnlyAllocates(only) && FirstResult(only) != nullptr && FirstResult(only)->numel() == 0;
  }

  bool IsUsedLater(std::int32_t allocation) const {
    return flow_.allocations[allocation].last_event > scope_.last_event ||
           results_.contains(allocation);
  }

  void Follow(const StorageFlow::Event& event) {
    using Kind = StorageFlow::Event::Kind;
    if (event.kind == Kind::kLabel) return;
    const Node& node = program_.nodes[event.node];
    const auto uses = flow_.UsesOf(event);
    // Any collective counts as reading the input, since a receive or a broadcast may replace it.
    const bool reads_input =
        event.kind == Kind::kCall || std::ranges::any_of(uses, [&](const StorageFlow::Use& use) {
          return derived_.contains(use.allocation) &&
                 (use.access == Access::kRead || use.access == Access::kUpdate);
        });
    is_read_ = is_read_ || reads_input;
    has_operator_on_data_ = has_operator_on_data_ || !OnlyInitialises(node);
    ends_with_view_ =
        !uses.empty() && OnlyViews(node) && node_.HasInputIn(uses.front().tensor->storage) &&
        FirstResult(node) != nullptr && FirstResult(node)->layout == uses.front().tensor->layout;
    bool writes = false;
    for (const StorageFlow::Use& use : uses) {
      const bool is_own = flow_.allocations[use.allocation].IsProducedSince(scope_.first_event);
      if (node_.HasInputIn(use.tensor->storage)) {
        touches_an_input_ = true;
        untouched_.erase(use.allocation);
      } else if (!is_own && use.access < Access::kUpdate && HoldsSeveralFloats(*use.tensor)) {
        unexplained_ = use.tensor;
      }
      if (use.access < Access::kUpdate) continue;
      writes = true;
      zeros_.erase(use.allocation);
      if (InfoOf(node).fills_with_zeros && is_own && use.tensor->numel() > 1 &&
          !IsGeneratorState(*use.tensor)) {
        zeros_[use.allocation] = use.tensor;
      }
      if (reads_input) derived_.insert(use.allocation);
      is_consumed_ = is_consumed_ || (reads_input && !is_own);
    }
    // The input is also consumed if it goes to another rank, a Python number or untracked tensor.
    is_consumed_ = is_consumed_ || (reads_input && (!writes || event.kind == Kind::kCall));
  }

  // Whether the first input of the operator after the function has never appeared before. That
  // input is most likely the function's result.
  bool NextOperatorReadsTensorWithNoProducer() const {
    const std::int32_t next = scope_.last_event + 1;
    if (next == std::ssize(flow_.events) || flow_.UsesOf(flow_.events[next]).empty()) return false;
    const StorageFlow::Use& use = flow_.UsesOf(flow_.events[next]).front();
    const StorageFlow::Allocation& allocation = flow_.allocations[use.allocation];
    return !allocation.has_producer && allocation.first_event == next && use.tensor->numel() > 1 &&
           is_read_ && derived_.size() > inputs_.size() && use.access == Access::kRead;
  }

  const Program& program_;
  const StorageFlow& flow_;
  const StorageFlow::Scope& scope_;
  const Node& node_;
  const RecordedTensor* input_ = nullptr;
  // The sets and maps below are keyed by allocation.
  std::set<std::int32_t> inputs_;
  std::set<std::int32_t> derived_;  // The inputs, and what was computed from them.
  std::set<std::int32_t> results_;  // Empty for a label, which records no outputs.
  // Tensors that were zero-filled inside the scope and have not been written since.
  std::map<std::int32_t, const RecordedTensor*> zeros_;
  std::map<std::int32_t, const RecordedTensor*> untouched_;  // Unused float inputs.
  // A tensor that is used inside the scope, but is neither an input nor produced there.
  const RecordedTensor* unexplained_ = nullptr;
  bool touches_an_input_ = false;
  bool is_read_ = false;
  bool is_consumed_ = false;
  bool has_operator_on_data_ = false;
  bool ends_with_view_ = false;  // Autograd makes a view of an input that a function returns.
};

}  // namespace

void FindIgnoredInputs(const Program& program, const StorageFlow& flow, HiddenWork& found) {
  using Kind = StorageFlow::Scope::Kind;
  for (const StorageFlow::Scope& scope : flow.scopes) {
    if (program.tree.IsTall(scope.node)) {
      found.Add(scope.node, true, "nests too deeply to be looked through");
    } else if (scope.kind == Kind::kFunction || scope.kind == Kind::kOperator) {
      InputTracker(program, flow, scope).Run(found);
    }
  }
}

}  // namespace et
