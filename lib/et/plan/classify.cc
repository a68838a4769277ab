#include "et/plan/classify.h"

#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <ranges>

#include "et/ops/added_ops.h"
#include "et/ops/comm_ops.h"
#include "et/ops/labels.h"
#include "et/ops/op_traits.h"
#include "et/plan/saved_tensors.h"
#include "et/plan/wrappers.h"

namespace et {
namespace {

using enum NodeClass;

class Classifier {
 public:
  Classifier(const Program& program, OperatorCatalog& catalog,
             const std::vector<std::string>& skipped)
      : program_(program),
        nodes_(program.nodes),
        tree_(program.tree),
        catalog_(catalog),
        skipped_(skipped),
        is_internal_(program.is_backend_internal),
        storageless_(program.storageless_wrappers),
        null_storage_(program.null_storage),
        comm_roles_(nodes_.size(), Role::kNone),
        holds_comm_(nodes_.size()),
        holds_wrapper_(nodes_.size()),
        hides_children_(nodes_.size()),
        stays_hidden_(nodes_.size()),
        can_expand_(nodes_.size()) {
    result_.classes.resize(nodes_.size());
    result_.roles.resize(nodes_.size());
    for (const RecordedCall& call : program.comms.calls) comm_roles_[call.node] = Role::kCall;
    for (const RecordedWait& wait : program.comms.waits) comm_roles_[wait.node] = Role::kWait;
  }

  Classification Run() && {
    SurveyFromBelow();
    for (const NodeIndex node : tree_.top_down()) Decide(node);
    const std::vector<NodeIndex> producers = FindHiddenProducers(nodes_, tree_, result_.roles);
    for (const NodeIndex producer : producers) Expose(producer);
    for (const NodeIndex producer : producers) RunPackingCopy(producer);
    RunCopiesForBackward();
    return std::move(result_);
  }

 private:
  bool IsSubclassWrapper(const RecordedTensor& tensor) const {
    return (tensor.storage == null_storage_ && HasData(tensor)) ||
           storageless_.contains(tensor.layout);
  }

  bool TakesStoragelessWrapper(const Node& node) const {
    return AnyTensor(node.inputs, [&](const RecordedTensor& input) {
      return storageless_.contains(input.layout);
    });
  }

  // An operator on subclass wrappers, whose local tensors only its children see.
  bool WorksOnWrappers(const Node& node) const {
    if (!null_storage_ && storageless_.empty()) return false;
    const auto is_wrapper = [&](const RecordedTensor& tensor) { return IsSubclassWrapper(tensor); };
    return AnyTensor(node.inputs, is_wrapper) || AnyTensor(node.outputs, is_wrapper);
  }

  static bool ReturnsOnlyMetaTensors(const Node& node) {
    return !AnyTensor(node.outputs, std::not_fn(&RecordedTensor::is_meta)) &&
           CountTensors(node.outputs) > 0;
  }

  void SurveyFromBelow() {
    for (const NodeIndex index : tree_.top_down() | std::views::reverse) {
      const Node& node = nodes_[index];
      if (IsWaitTensor(node) && !WorksOnWrappers(node)) comm_roles_[index] = Role::kWait;
      if (node.schema != nullptr &&
          (Redispatches(nodes_, tree_, index) || Holds(InfoOf(node).chooses_unseen, node))) {
        holds_wrapper_[index] = true;
      }
      const NodeIndex parent = tree_.parent(index);
      if (parent == kNoNode) continue;
      if (holds_comm_[index] || comm_roles_[index] != Role::kNone) holds_comm_[parent] = true;
      if (holds_wrapper_[index]) holds_wrapper_[parent] = true;
    }
  }

  void Set(NodeIndex node, NodeClass node_class, Role role = Role::kNone) {
    result_.classes[node] = node_class;
    result_.roles[node] = role;
    hides_children_[node] = role == Role::kOperator;
  }

  void StandIn(NodeIndex node, std::string_view reason, Role role) {
    Set(node, kStoodIn, role);
    result_.reasons[node] = reason;
  }

  void Decide(NodeIndex index) {
    const Node& node = nodes_[index];
    const NodeIndex parent = tree_.parent(index);
    const bool is_hidden = parent != kNoNode && hides_children_[parent];
    result_.reasons.erase(index);
    stays_hidden_[index] = false;
    if (comm_roles_[index] != Role::kNone) {
      Set(index, kRun, comm_roles_[index]);
    } else if (node.is_added() && StandsInItsPlace(index)) {
      DecideAdded(index);
    } else if (is_hidden || is_internal_[index] || node.is_added()) {
      Set(index, kCovered);
      hides_children_[index] = true;
    } else if (IsBackendRange(node) || IsParamComms(node) ||
               node.standing == Standing::kSuperseded) {
      Set(index, kCovered);
    } else if (IsLabel(node)) {
      std::string work = UndescribedWork(program_, index);
      if (work.empty()) work = HiddenKernelReason(program_, index);
      work.empty() ? Set(index, kLabel) : StandIn(index, work, Role::kNothing);
    } else {
      DecideOperator(index);
    }
  }

  void DecideOperator(NodeIndex index) {
    const Node& node = nodes_[index];
    if (holds_comm_[index]) return DecideCommWrapper(index);
    if (std::ranges::count(skipped_, node.name) > 0) {
      return Set(index, kSkipped, Role::kOperator);
    }
    if (!storageless_.empty() && TakesStoragelessWrapper(node) &&
        ComputesUnseen(nodes_, tree_, index)) {
      StandIn(index, "its tensors are wrappers whose contents the trace does not show",
              Role::kNothing);
      hides_children_[index] = true;
      return;
    }
    if (WorksOnWrappers(node) && !IsHint(node) && !InnerOperators(nodes_, tree_, index).empty()) {
      return Set(index, kExpanded);
    }
    if (IsHint(node) || WorksOnWrappers(node) || ReturnsOnlyMetaTensors(node)) {
      Set(index, kTranslated, Role::kNothing);
      hides_children_[index] = true;
      return;
    }
    if (holds_wrapper_[index] && (Redispatches(nodes_, tree_, index) || CanExpand(index))) {
      return Set(index, kExpanded);
    }
    const Support support = Check(node);
    if (support.level != Support::Level::kUnavailable) {
      return Set(index, support.level == Support::Level::kRuns ? kRun : kTranslated,
                 Role::kOperator);
    }
    if (HasEquivalent(index)) {
      Set(index, kExpanded);
      hides_children_[index] = !InnerKernelGivesResult(index);  // All but its equivalent.
      return;
    }
    if (!ChildrenDoTheWork(nodes_, tree_, index)) {
      return StandIn(index, support.reason, Role::kOperator);
    }
    const std::string kernel = HiddenKernelReason(program_, index);
    kernel.empty() ? Set(index, kExpanded) : StandIn(index, kernel, Role::kOperator);
  }

  bool HasEquivalent(NodeIndex index) const {
    const auto children = tree_.children(index);
    return !children.empty() && nodes_[children.back()].is_added();
  }

  // A library's own kernel is better than an equivalent, where it can run.
  bool InnerKernelGivesResult(NodeIndex index) {
    const RecordedTensor* const result = FirstResult(nodes_[index]);
    return std::ranges::any_of(InnerOperators(nodes_, tree_, index), [&](NodeIndex inner) {
      const Node& node = nodes_[inner];
      return !IsBuiltIn(node) && result != nullptr && FirstResult(node) != nullptr &&
             FirstResult(node)->storage == result->storage &&
             Check(node).level != Support::Level::kUnavailable;
    });
  }

  bool StandsInItsPlace(NodeIndex added) const {
    const NodeIndex parent = tree_.parent(added);
    if (parent == kNoNode) return false;
    return nodes_[parent].schema == nullptr
               ? !hides_children_[parent]
               : hides_children_[parent] && result_.classes[parent] == kExpanded;
  }

  // A graph runs whole or not at all.
  void DecideAdded(NodeIndex index) {
    const Node& node = nodes_[index];
    if (std::ranges::count(skipped_, node.name) > 0) return Set(index, kSkipped, Role::kOperator);
    for (const NodeIndex child : tree_.children(index)) {
      const Node& inner = nodes_[child];
      if (std::ranges::count(skipped_, inner.name) > 0) {
        return Set(index, kSkipped, Role::kOperator);
      }
      const Support support = IsHint(inner) ? Support() : Check(inner);
      if (support.level != Support::Level::kUnavailable) continue;
      return StandIn(index, fmt::format("its graph has {}, and {}", inner.name, support.reason),
                     Role::kOperator);
    }
    Set(index, IsAddedOp(node, kEquivalentOp) ? kTranslated : kRun, Role::kOperator);
  }

  void RunPackingCopy(NodeIndex producer) {
    if (result_.classes[producer] != kCovered || is_internal_[producer] ||
        nodes_[producer].is_added()) {
      return;
    }
    for (const NodeIndex node : FindPackingCopy(nodes_, tree_, producer)) {
      Set(node, kRun, Role::kOperator);
    }
  }

  void RunCopiesForBackward() {
    for (NodeIndex outer = 0; outer < std::ssize(nodes_); ++outer) {
      if (result_.classes[outer] != kRun || result_.roles[outer] != Role::kOperator ||
          !nodes_[outer].name.ends_with('_')) {
        continue;
      }
      for (const NodeIndex inner : tree_.descendants(outer)) {
        if (IsCopyForBackward(nodes_, tree_, inner)) Set(inner, kRun, Role::kOperator);
      }
    }
  }

  // An operator around a collective cannot run, as its group is an object that is not recorded.
  void DecideCommWrapper(NodeIndex index) {
    const Node& node = nodes_[index];
    if (IsC10dOperator(node) || IsFunctionalCollective(node) || IsWaitTensor(node) ||
        WorksOnWrappers(node) || OnlyViews(node) ||
        (ChildrenDoTheWork(nodes_, tree_, index) && !HidesKernel(index))) {
      Set(index, kExpanded);
    } else if (Check(node).level == Support::Level::kRuns && IsAten(node.name) &&
               !tree_.IsTall(index)) {
      Set(index, kRun, Role::kOperator);  // The collective only strayed under it.
    } else {
      StandIn(index, "only its collectives and inner operators are recorded", Role::kNothing);
    }
  }

  bool HidesKernel(NodeIndex node) const { return HiddenKernelOf(program_, node) != nullptr; }

  Support Check(const Node& node) {
    if (IsUnsafe(node)) {
      return {Support::Level::kUnavailable, "it touches files or the process"};
    }
    return catalog_.Check(node);
  }

  // Expands the operators around `producer`, so that the tensor it makes is a value of the plan.
  void Expose(NodeIndex producer) {
    std::vector<NodeIndex> around;
    NodeIndex node = producer;
    bool is_possible = true;
    while (is_possible && result_.classes[node] == kCovered) {
      node = tree_.parent(node);
      if (node == kNoNode) return;
      around.push_back(node);
      is_possible = !is_internal_[node] && !stays_hidden_[node] &&
                    (nodes_[node].schema == nullptr || CanExpand(node));
    }
    const bool runs = result_.classes[node] == kRun || (result_.classes[node] == kTranslated &&
                                                        result_.roles[node] == Role::kOperator);
    if (!is_possible || !runs) {
      // The next producer in here need not climb as far.
      for (const NodeIndex outer : around) stays_hidden_[outer] = true;
      return;
    }
    for (const NodeIndex outer : around | std::views::reverse) {
      if (nodes_[outer].schema == nullptr) continue;
      const bool hid_children = hides_children_[outer];
      Set(outer, kExpanded);
      if (hid_children) DecideUncovered(outer);
    }
  }

  // Nothing changes below a node that hides or shows its children as it did before.
  void DecideUncovered(NodeIndex node) {
    const auto inner = tree_.descendants(node);
    for (std::size_t i = 0; i < inner.size(); ++i) {
      const bool hid_children = hides_children_[inner[i]];
      Decide(inner[i]);
      if (hides_children_[inner[i]] == hid_children) i += tree_.descendants(inner[i]).size();
    }
  }

  // Expanding must not trade an operator that runs for children that do not.
  bool CanExpand(NodeIndex node) {
    std::optional<bool>& known = can_expand_[node];
    if (!known) {
      known = !nodes_[node].is_added() && !Check(nodes_[node]).has_own_kernel &&
              !HidesKernel(node) && ChildrenDoTheWork(nodes_, tree_, node) &&
              std::ranges::all_of(InnerOperators(nodes_, tree_, node), [&](NodeIndex child) {
                return IsHint(nodes_[child]) ||
                       Check(nodes_[child]).level != Support::Level::kUnavailable;
              });
    }
    return *known;
  }

  const Program& program_;
  NodeSpan nodes_;
  const CallTree& tree_;
  OperatorCatalog& catalog_;
  const std::vector<std::string>& skipped_;
  const std::vector<bool>& is_internal_;
  const std::unordered_set<const TensorLayout*>& storageless_;
  std::optional<std::int64_t> null_storage_;
  std::vector<Role> comm_roles_;
  std::vector<bool> holds_comm_;     // A call or wait lies below the node.
  std::vector<bool> holds_wrapper_;  // The node, or one below it, must be expanded.
  std::vector<bool> hides_children_;
  std::vector<bool> stays_hidden_;  // What lies below the node could not be exposed.
  std::vector<std::optional<bool>> can_expand_;
  Classification result_;
};

}  // namespace

Classification Classify(const Program& program, OperatorCatalog& catalog,
                        const std::vector<std::string>& skipped) {
  return Classifier(program, catalog, skipped).Run();
}

}  // namespace et
