#include "et/plan/plan.h"

#include <utility>

#include "et/base/numbers.h"
#include "et/comm/comm_log.h"
#include "et/plan/flops.h"
#include "et/plan/passes.h"
#include "et/trace/call_tree.h"

namespace et {
namespace {

void ApplySelection(const CallTree& tree, Selection& selection, Plan& plan) {
  for (const NodeIndex node : tree.top_down()) {
    const NodeIndex parent = tree.parent(node);
    // An operator runs whole or not at all.
    if (plan.classes[node] == NodeClass::kCovered && parent != kNoNode &&
        !plan.trace->nodes[parent].is_thread()) {
      selection.contains[node] = selection.contains[parent];
    }
    if (selection.contains[node]) continue;
    plan.classes[node] = NodeClass::kNotSelected;
    plan.roles[node] = Role::kNone;
  }
}

void AddUpWork(const CallTree& tree, Plan& plan) {
  Cost& cost = plan.cost;
  for (const Step& step : plan.steps) {
    if (step.kind == Step::Kind::kOperator) {
      cost.flops = SaturatingAdd(cost.flops, CountFlops(*plan.trace, tree, step.node));
    } else if (step.kind == Step::Kind::kCollective) {
      cost.comm_bytes = SaturatingAdd(cost.comm_bytes, plan.comms.collectives[step.call].Bytes());
    }
  }
}

}  // namespace

Result<Plan> BuildPlan(std::shared_ptr<const Trace> trace, const PlanOptions& options,
                       OperatorCatalog& catalog) {
  const CallTree tree(*trace);
  Result<Selection> selection = Select(*trace, tree, options);
  if (!selection.ok()) return selection.error();
  CommLog log = ReadCommLog(*trace, tree);
  Classification classification = Classify(*trace, tree, log, catalog, options.skipped);

  Plan plan{.trace = std::move(trace),
            .options = options,
            .profiler_step = selection->step,
            .classes = std::move(classification.classes),
            .roles = std::move(classification.roles),
            .reasons = std::move(classification.reasons),
            .comms = {.groups = std::move(log.groups)},
            .findings = std::move(log.findings)};
  plan.profiler_steps = FindSteps(*plan.trace, tree);
  ApplySelection(tree, *selection, plan);
  LinkDataflow(tree, log, plan);
  PlaceWaits(plan);
  FilterByMode(tree, plan);
  FinishPlan(tree, plan);
  return plan;
}

void FinishPlan(const CallTree& tree, Plan& plan) {
  for (Step& step : plan.steps) {
    step.needs.clear();
    step.supplies = step.releases = step.storage_releases = {};
    step.fills_output = false;
  }
  plan.cost = {};
  DeriveDataNeeds(tree, plan);
  AssignLifetimes(plan);
  AddUpWork(tree, plan);
  std::erase_if(plan.reasons, [&](const auto& entry) {
    return plan.classes[entry.first] != NodeClass::kStoodIn;
  });
}

Account CountClasses(std::span<const NodeClass> classes, std::span<const Role> roles) {
  Account account;
  for (std::size_t node = 0; node < classes.size(); ++node) {
    ++account.nodes[classes[node]];
    if (roles[node] == Role::kCall) ++account.collectives[classes[node]];
    if (roles[node] == Role::kOperator || roles[node] == Role::kNothing) {
      ++account.operators[classes[node]];
    }
  }
  return account;
}

}  // namespace et
