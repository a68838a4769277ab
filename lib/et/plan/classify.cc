#include <fmt/format.h>

#include <algorithm>
#include <functional>
#include <ranges>

#include "et/base/text.h"
#include "et/ops/added_ops.h"
#include "et/ops/comm_ops.h"
#include "et/ops/labels.h"
#include "et/ops/op_traits.h"
#include "et/plan/inner_operators.h"
#include "et/plan/passes.h"
#include "et/program/node_extents.h"

namespace et {
namespace {

// Returns the profiler step that `choice` names, or null to select the whole trace.
Result<const ProfilerStep*> ChooseStep(const std::vector<ProfilerStep>& steps, StepChoice choice) {
  if (choice.kind == StepChoice::Kind::kNumbered) {
    const auto found = std::ranges::find(steps, choice.number, &ProfilerStep::number);
    if (found != steps.end()) return &*found;
    std::vector<std::int64_t> numbers(steps.size());
    std::ranges::transform(steps, numbers.begin(), &ProfilerStep::number);
    return UsageError(fmt::format("the trace has no step {}; {}", choice.number,
                                  steps.empty() ? "it has no ProfilerStep labels, so use --step all"
                                                : "its steps are " + FormatList(numbers)));
  }
  // Pick the first step with operators. A step that began before the recording has no node. A step
  // that the recording's end cut short has a node, but comes last and is usually empty.
  const auto first = std::ranges::find_if(steps, &ProfilerStep::operators);
  return choice.kind == StepChoice::Kind::kAll || first == steps.end() ? nullptr : &*first;
}

using enum NodeClass;

class Classifier {
 public:
  Classifier(Plan& plan, OperatorCatalog& catalog)
      : plan_(plan),
        program_(*plan.program),
        nodes_(program_.nodes),
        tree_(program_.tree),
        catalog_(catalog),
        cached_calls_(FindCachedCalls(program_)),
        tangent_work_(FindTangentWork(program_)),
        comm_roles_(nodes_.size(), Role::kNone),
        holds_comm_(nodes_.size()),
        needs_expansion_(nodes_.size()),
        hides_children_(nodes_.size()),
        stays_hidden_(nodes_.size()),
        can_expand_(nodes_.size()) {
    plan_.classes.resize(nodes_.size());
    plan_.roles.resize(nodes_.size());
    for (const RecordedCall& call : program_.comms.calls) comm_roles_[call.node] = Role::kCall;
    for (const RecordedWait& wait : program_.comms.waits) comm_roles_[wait.node] = Role::kWait;
  }

  void Run() {
    MarkCommsAndWrappers();
    for (const NodeIndex node : tree_.top_down()) Decide(node);
    const std::vector<NodeIndex> producers = FindHiddenProducers(program_, plan_.roles);
    for (const NodeIndex producer : producers) Expose(producer);
    for (const NodeIndex producer : producers) RunPackingCopy(producer);
    RunCopiesForBackward();
  }

 private:
  bool TakesStoragelessWrapper(const Node& node) const {
    const auto& layouts = program_.storageless_wrappers;
    return !layouts.empty() && AnyTensor(node.inputs, [&](const RecordedTensor& input) {
      return layouts.contains(input.layout);
    });
  }

  // Whether the operator takes or returns subclass wrappers, whose data only its children show.
  bool WorksOnWrappers(const Node& node) const {
    if (!program_.null_storage && program_.storageless_wrappers.empty()) return false;
    const auto is_wrapper = [&](const RecordedTensor& tensor) {
      return (tensor.storage == program_.null_storage && HasData(tensor)) ||
             program_.storageless_wrappers.contains(tensor.layout);
    };
    return AnyTensor(node.outputs, is_wrapper) ||
           (AnyTensor(node.inputs, is_wrapper) && !FillsInZeroTensor(node));
  }

  // Forward-mode AD's zero tangents have no memory either. A product fills one in and then runs.
  bool FillsInZeroTensor(const Node& node) const {
    const auto children = tree_.children(static_cast<NodeIndex>(&node - nodes_.data()));
    return InfoOf(node).multiply_adds != nullptr && !children.empty() &&
           InfoOf(nodes_[children.front()]).fills_with_zeros;
  }

  static bool ReturnsOnlyMetaTensors(const Node& node) {
    return !AnyTensor(node.outputs, std::not_fn(&RecordedTensor::is_meta)) &&
           CountTensors(node.outputs) > 0;
  }

  void MarkCommsAndWrappers() {
    for (const NodeIndex index : tree_.top_down() | std::views::reverse) {
      const Node& node = nodes_[index];
      if (IsWaitTensor(node) && !WorksOnWrappers(node)) comm_roles_[index] = Role::kWait;
      if (node.schema != nullptr &&
          (Redispatches(program_, index) || Holds(InfoOf(node).chooses_unseen, node))) {
        needs_expansion_[index] = true;
      }
      const NodeIndex parent = tree_.parent(index);
      if (parent == kNoNode) continue;
      if (holds_comm_[index] || comm_roles_[index] != Role::kNone) holds_comm_[parent] = true;
      const auto children = tree_.children(index);
      const bool has_tangent = !children.empty() && tangent_work_.contains(children.back());
      if (needs_expansion_[index] || cached_calls_.contains(index) || has_tangent) {
        needs_expansion_[parent] = true;
      }
    }
  }

  void Set(NodeIndex node, NodeClass node_class, Role role = Role::kNone) {
    plan_.classes[node] = node_class;
    plan_.roles[node] = role;
    hides_children_[node] = role == Role::kOperator;
  }

  void StandIn(NodeIndex node, std::string_view reason, Role role) {
    Set(node, kStoodIn, role);
    plan_.reasons[node] = reason;
  }

  void Decide(NodeIndex index) {
    const Node& node = nodes_[index];
    const NodeIndex parent = tree_.parent(index);
    const bool is_hidden = parent != kNoNode && hides_children_[parent] &&
                           (plan_.classes[parent] != kRun || !tangent_work_.contains(index));
    plan_.reasons.erase(index);
    stays_hidden_[index] = false;
    if (comm_roles_[index] != Role::kNone) {
      Set(index, kRun, comm_roles_[index]);
    } else if (node.is_added() && RunsInPlaceOfParent(index)) {
      DecideAdded(index);
    } else if (is_hidden || program_.is_backend_internal[index] || node.is_added()) {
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
    if (IsSkipped(node)) return Set(index, kSkipped, Role::kOperator);
    if (TakesStoragelessWrapper(node) && ComputesUnseen(program_, index)) {
      StandIn(index, "its tensors are wrappers whose contents the trace does not show",
              Role::kNothing);
      hides_children_[index] = true;
      return;
    }
    if (WorksOnWrappers(node) && !IsHint(node) && !InnerOperators(program_, index).empty()) {
      return Set(index, kExpanded);
    }
    if (IsHint(node) || WorksOnWrappers(node) || ReturnsOnlyMetaTensors(node) ||
        cached_calls_.contains(index)) {
      Set(index, kTranslated, Role::kNothing);
      hides_children_[index] = true;
      return;
    }
    if (needs_expansion_[index] && (Redispatches(program_, index) || CanExpand(index))) {
      return Set(index, kExpanded);
    }
    const Support support = Check(node);
    if (support.level != Support::Level::kUnavailable) {
      return Set(index, support.level == Support::Level::kRuns ? kRun : kTranslated,
                 Role::kOperator);
    }
    if (HasEquivalent(index)) {
      Set(index, kExpanded);
      // Hiding the children leaves only the added equivalent (an ATen graph) to run.
      hides_children_[index] = !InnerKernelGivesResult(index);
      return;
    }
    if (!ChildrenDoTheWork(program_, index)) {
      return StandIn(index, support.reason, Role::kOperator);
    }
    const std::string kernel = HiddenKernelReason(program_, index);
    kernel.empty() ? Set(index, kExpanded) : StandIn(index, kernel, Role::kOperator);
  }

  bool HasEquivalent(NodeIndex index) const {
    const auto children = tree_.children(index);
    return !children.empty() && nodes_[children.back()].is_added();
  }

  // Whether a non-PyTorch operator inside the node produces its result and can run here. Running
  // that operator is preferred to running the equivalent ATen graph.
  bool InnerKernelGivesResult(NodeIndex index) {
    const RecordedTensor* const result = FirstResult(nodes_[index]);
    return std::ranges::any_of(InnerOperators(program_, index), [&](NodeIndex inner) {
      const Node& node = nodes_[inner];
      return !IsBuiltIn(node) && result != nullptr && FirstResult(node) != nullptr &&
             FirstResult(node)->storage == result->storage &&
             Check(node).level != Support::Level::kUnavailable;
    });
  }

  bool RunsInPlaceOfParent(NodeIndex added) const {
    const NodeIndex parent = tree_.parent(added);
    if (parent == kNoNode) return false;
    return nodes_[parent].schema == nullptr
               ? !hides_children_[parent]
               : hides_children_[parent] && plan_.classes[parent] == kExpanded;
  }

  // Classifies a node that the builder added. Its graph runs only if every operator in it can.
  void DecideAdded(NodeIndex index) {
    const Node& node = nodes_[index];
    if (IsSkipped(node)) return Set(index, kSkipped, Role::kOperator);
    for (const NodeIndex child : tree_.children(index)) {
      const Node& inner = nodes_[child];
      if (IsSkipped(inner)) return Set(index, kSkipped, Role::kOperator);
      const Support support = IsHint(inner) ? Support() : Check(inner);
      if (support.level != Support::Level::kUnavailable) continue;
      return StandIn(index, fmt::format("its graph has {}, and {}", inner.name, support.reason),
                     Role::kOperator);
    }
    Set(index, IsAddedOp(node, kEquivalentOp) ? kTranslated : kRun, Role::kOperator);
  }

  void RunPackingCopy(NodeIndex producer) {
    if (plan_.classes[producer] != kCovered || program_.is_backend_internal[producer] ||
        nodes_[producer].is_added()) {
      return;
    }
    for (const NodeIndex node : FindPackingCopy(program_, producer)) {
      Set(node, kRun, Role::kOperator);
    }
  }

  void RunCopiesForBackward() {
    for (NodeIndex outer = 0; outer < std::ssize(nodes_); ++outer) {
      if (plan_.classes[outer] != kRun || plan_.roles[outer] != Role::kOperator ||
          !nodes_[outer].name.ends_with('_')) {
        continue;
      }
      for (const NodeIndex inner : tree_.descendants(outer)) {
        if (IsCopyForBackward(program_, inner)) Set(inner, kRun, Role::kOperator);
      }
    }
  }

  // An operator that wraps a collective cannot be called, as traces don't record ProcessGroups.
  void DecideCommWrapper(NodeIndex index) {
    const Node& node = nodes_[index];
    if (IsC10dOperator(node) || IsFunctionalCollective(node) || IsWaitTensor(node) ||
        WorksOnWrappers(node) || OnlyViews(node) ||
        (ChildrenDoTheWork(program_, index) && !HidesKernel(index))) {
      Set(index, kExpanded);
    } else if (Check(node).level == Support::Level::kRuns && IsAten(node.name) &&
               !tree_.IsTall(index)) {
      // The collective is recorded under this operator only because of wrong parent links.
      Set(index, kRun, Role::kOperator);
    } else {
      StandIn(index, "only its collectives and inner operators are recorded", Role::kNothing);
    }
  }

  bool IsSkipped(const Node& node) const {
    return std::ranges::count(plan_.options.skipped, node.name) > 0;
  }

  bool HidesKernel(NodeIndex node) const { return HiddenKernelOf(program_, node) != nullptr; }

  Support Check(const Node& node) {
    if (IsUnsafe(node)) return {Support::Level::kUnavailable, "it touches files or the process"};
    return catalog_.Check(node);
  }

  // Replaces the operators around `producer` by their children, so that its output is in the plan.
  void Expose(NodeIndex producer) {
    std::vector<NodeIndex> around;
    NodeIndex node = producer;
    bool is_possible = true;
    while (is_possible && plan_.classes[node] == kCovered) {
      node = tree_.parent(node);
      if (node == kNoNode) return;
      around.push_back(node);
      is_possible = !program_.is_backend_internal[node] && !stays_hidden_[node] &&
                    (nodes_[node].schema == nullptr || CanExpand(node));
    }
    const bool runs = plan_.classes[node] == kRun ||
                      (plan_.classes[node] == kTranslated && plan_.roles[node] == Role::kOperator);
    if (!is_possible || !runs) {
      // Remember the failure, so that the next producer inside these nodes stops early.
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

  // Reclassifies the nodes below a newly expanded operator. If a node's `hides_children_` flag
  // stays the same, its subtree is unaffected and is skipped.
  void DecideUncovered(NodeIndex node) {
    const auto inner = tree_.descendants(node);
    for (std::size_t i = 0; i < inner.size(); ++i) {
      const bool hid_children = hides_children_[inner[i]];
      Decide(inner[i]);
      if (hides_children_[inner[i]] == hid_children) i += tree_.descendants(inner[i]).size();
    }
  }

  // Whether the children can replace the operator: they must do all its work, and be able to run.
  bool CanExpand(NodeIndex node) {
    std::optional<bool>& known = can_expand_[node];
    if (!known) {
      known = !nodes_[node].is_added() && !Check(nodes_[node]).has_own_kernel &&
              !HidesKernel(node) && ChildrenDoTheWork(program_, node) &&
              std::ranges::all_of(InnerOperators(program_, node), [&](NodeIndex child) {
                return IsHint(nodes_[child]) ||
                       Check(nodes_[child]).level != Support::Level::kUnavailable;
              });
    }
    return *known;
  }

  Plan& plan_;
  const Program& program_;
  NodeSpan nodes_;
  const CallTree& tree_;
  OperatorCatalog& catalog_;
  const std::set<NodeIndex> cached_calls_;
  const std::set<NodeIndex> tangent_work_;
  std::vector<Role> comm_roles_;
  std::vector<bool> holds_comm_;       // A collective or wait is nested in the node.
  std::vector<bool> needs_expansion_;  // The node, or one below it, must be expanded.
  std::vector<bool> hides_children_;
  std::vector<bool> stays_hidden_;  // Expose has already failed for a node below this one.
  std::vector<std::optional<bool>> can_expand_;
};

}  // namespace

Result<std::vector<bool>> SelectNodes(Plan& plan) {
  const PlanOptions& options = plan.options;
  const NodeSpan nodes = plan.nodes();
  if (options.step.kind == StepChoice::Kind::kAll && options.subgraph.empty()) {
    return std::vector<bool>(nodes.size(), true);
  }
  const auto step = ChooseStep(plan.program->profiler_steps, options.step);
  if (!step.ok()) return step.error();
  const auto [number, begin, end, operators] =
      *step != nullptr ? **step : ProfilerStep{.end = static_cast<NodeIndex>(nodes.size())};
  if (*step != nullptr) plan.profiler_step = number;

  std::vector<bool> selected(nodes.size());
  const NodeExtents extents(nodes, plan.program->tree);
  NodeIndex selected_until = options.subgraph.empty() ? end : 0;
  for (NodeIndex node = begin; node < end; ++node) {
    if (node >= selected_until && Contains(nodes[node].name, options.subgraph)) {
      selected_until = extents.End(node);
    }
    selected[node] = node < selected_until;
  }
  if (!options.subgraph.empty() && selected_until == 0) {
    return UsageError(fmt::format("no node's name contains \"{}\"{}", options.subgraph,
                                  plan.profiler_step ? fmt::format(" in step {}", number) : ""));
  }
  return selected;
}

void ClassifyNodes(Plan& plan, OperatorCatalog& catalog) { Classifier(plan, catalog).Run(); }

}  // namespace et
