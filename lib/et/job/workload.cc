#include "et/job/workload.h"

#include <algorithm>
#include <cstring>
#include <string_view>

#include "et/base/text.h"
#include "et/calls/read_calls.h"
#include "et/job/signatures.h"
#include "et/ops/added_ops.h"
#include "et/ops/labels.h"
#include "et/plan/kernels.h"

namespace et {
namespace {

// Returns the operators in `node`'s graph, or `node` itself if it holds no graph.
std::vector<NodeIndex> OperatorsIn(const Plan& plan, NodeIndex node) {
  if (!HoldsGraph(plan.nodes()[node])) return {node};
  const auto inner = plan.program->tree.children(node);
  return {inner.begin(), inner.end()};
}

Counts CountOperators(const Plan& plan) {
  Counts counts;
  for (std::size_t index = 0; index < plan.roles.size(); ++index) {
    const bool is_undescribed =
        plan.roles[index] == Role::kNothing && plan.classes[index] == NodeClass::kStoodIn;
    if (plan.roles[index] != Role::kOperator && !is_undescribed) continue;
    for (const NodeIndex counted : OperatorsIn(plan, static_cast<NodeIndex>(index))) {
      ++counts[ShapeSignature(plan.nodes()[counted])];
    }
  }
  return counts;
}

Counts FlopsByType(const Plan& plan) {
  Counts flops;
  for (const Step& step : plan.steps) {
    if (step.kind != Step::Kind::kOperator) continue;
    for (const NodeIndex op : OperatorsIn(plan, step.node)) {
      const std::int64_t own = CountFlops(*plan.program, op);
      if (own <= 0) continue;
      std::int64_t& sum = flops[std::string(Describe(ComputedIn(plan.nodes()[op])).name)];
      sum = SaturatingAdd(sum, own);
    }
  }
  return flops;
}

bool StartsBackwardWork(const Node& node) {
  return IsBackwardRange(node) || IsBackwardFunction(node);
}

// Reads names as DeviceMesh and Megatron give them, such as mesh_tp and CONTEXT_PARALLEL_GROUP.
Purpose PurposeOfName(const std::string& name) {
  std::string axis = Lowercase(name);
  if (axis.starts_with("mesh_")) axis.erase(0, std::strlen("mesh_"));
  if (MatchesAny("tp etp tensor tensor_parallel* tensor_model_parallel*", axis)) {
    return Purpose::kTensor;
  }
  if (MatchesAny("cp context context_parallel*", axis)) return Purpose::kContext;
  return MatchesAny("ep expert experts expert_parallel* expert_model_parallel*", axis)
             ? Purpose::kExpert
             : Purpose::kOther;
}

// FSDP and DDP may use a group of another name: torchtitan also shards over context parallelism.
Purpose NamedPurpose(const Program& program, const Collective& call, Parallelism parallelism) {
  const std::vector<DeclaredGroup>& groups = program.comms.groups;
  const auto group = std::ranges::find(groups, call.group.name, &DeclaredGroup::name);
  if (group == groups.end()) return Purpose::kOther;
  Purpose purpose = PurposeOfName(group->description);
  if (purpose == Purpose::kTensor) return purpose;
  if (purpose == Purpose::kExpert && parallelism != Parallelism::kShardedData) return purpose;
  if (parallelism != Parallelism::kUnknown) return Purpose::kOther;
  for (const std::string& axis : program.world_axes) {
    if (purpose == Purpose::kOther && group->description == "default_pg") {
      purpose = PurposeOfName(axis);
    }
  }
  return purpose;
}

// `activations` holds the element counts of the layers' outputs.
Purpose GuessPurpose(const Plan& plan, const Step& step, Parallelism parallelism,
                     const std::set<std::int64_t>& activations) {
  const Collective& call = plan.comms.collectives[step.call];
  const Purpose named = NamedPurpose(*plan.program, call, parallelism);
  if (named != Purpose::kOther) return named;
  if (IsAllToAll(call.kind)) return Purpose::kAllToAll;
  if (parallelism != Parallelism::kUnknown) {
    if (!IsFloat(call.dtype) || Sum(call.in_numel) <= 1) return Purpose::kOther;
    if (parallelism == Parallelism::kShardedData) return Purpose::kShardedData;
    return Reduces(call.kind) ? Purpose::kReplicatedData : Purpose::kOther;
  }
  if (IsTransfer(call.kind)) return Purpose::kTransfer;
  if (IsBarrier(call.kind) || IsRooted(call.kind) || !IsFloat(call.dtype)) return Purpose::kOther;
  if (Sum(call.in_numel) <= 1) return Purpose::kOther;  // A trainer gathers its loss to log it.
  // ZeRO gathers tensors that existed before the step. Tensor parallelism moves whole activations.
  const bool sends_state = !step.inputs.empty() && step.inputs.front() != kNone &&
                           plan.storages[plan.StorageOf(step.inputs.front())].is_input;
  if (sends_state && !Reduces(call.kind)) return Purpose::kShardedData;
  const std::int64_t elements = std::max(Sum(call.in_numel), Sum(call.out_numel));
  return activations.contains(elements) ? Purpose::kTensor : Purpose::kOther;
}

std::vector<Purpose> FindPurposes(const Plan& plan) {
  if (plan.comms.collectives.empty()) return {};
  const Program& program = *plan.program;
  const std::vector<Parallelism> guesses =
      ParallelismOfCalls(program.nodes, program.tree, program.comms);
  std::map<NodeId, Parallelism> by_node;
  for (std::size_t i = 0; i < guesses.size(); ++i) {
    by_node[program.comms.calls[i].collective.node] = guesses[i];
  }
  std::set<std::int64_t> activations;
  for (const Node& node : program.nodes) {
    if (node.schema == nullptr || !IsLayer(node.name)) continue;
    if (FirstResult(node) != nullptr) activations.insert(FirstResult(node)->numel());
  }
  std::vector<Purpose> purposes(plan.comms.collectives.size());
  for (const Step& step : plan.steps) {
    if (step.kind != Step::Kind::kCollective) continue;
    const NodeId node = plan.comms.collectives[step.call].node;
    purposes[step.call] = GuessPurpose(plan, step, by_node[node], activations);
  }
  return purposes;
}

std::vector<std::int64_t> GatheredStorages(const Plan& plan, std::span<const Purpose> purposes) {
  std::vector<std::int64_t> storages;
  for (const Step& step : plan.steps) {
    if (step.kind != Step::Kind::kCollective || purposes[step.call] != Purpose::kShardedData ||
        Reduces(plan.comms.collectives[step.call].kind)) {
      continue;
    }
    for (const ValueIndex output : step.outputs) {
      if (output != kNone) storages.push_back(plan.values[output].tensor->storage);
    }
  }
  return storages;
}

}  // namespace

Workload DescribeWork(const Plan& plan, MemoryCurve* curve) {
  const SourceFinder source_of(*plan.program);
  std::vector<int> entries;
  Workload work{.flops = FlopsByType(plan),
                .purposes = FindPurposes(plan),
                .operators = CountOperators(plan),
                .table = TabulateWork(plan, source_of, entries),
                .schedule = MakeSchedule(plan, source_of, entries)};
  work.memory = DescribeMemory(plan, source_of, GatheredStorages(plan, work.purposes), curve);
  for (NodeIndex index = 0; index < std::ssize(plan.nodes()); ++index) {
    if (plan.classes[index] == NodeClass::kNotSelected) continue;
    work.has_backward = work.has_backward || StartsBackwardWork(plan.nodes()[index]);
    work.has_optimizer = work.has_optimizer || IsOptimizerStep(plan.nodes()[index]);
  }
  for (const auto& [node, reason] : plan.reasons) {
    ++work.stood_in[std::string(plan.nodes()[node].name)];
  }
  return work;
}

}  // namespace et
