#include "et/job/workload.h"

#include <algorithm>
#include <string_view>

#include "et/calls/read_calls.h"
#include "et/job/signatures.h"
#include "et/ops/added_ops.h"
#include "et/ops/labels.h"
#include "et/plan/kernels.h"
#include "et/plan/touches.h"

namespace et {
namespace {

std::string WithoutNumbers(std::string_view module) {
  std::string text;
  for (const char character : module) {
    const bool continues = text.ends_with('*');
    const bool begins = text.ends_with('.') || text.ends_with('_');
    if (character < '0' || character > '9' || !(continues || begins)) {
      text += character;
    } else if (begins) {
      text += '*';
    }
  }
  return text;
}

// Returns the index of `item` in `items`, appending it first if it is new.
template <typename Item>
int IndexIn(std::vector<Item>& items, std::map<Item, int>& indices, Item item) {
  const auto [entry, is_new] = indices.try_emplace(item, items.size());
  if (is_new) items.push_back(std::move(item));
  return entry->second;
}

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

// `activations` holds the element counts of the layers' outputs.
Purpose GuessPurpose(const Plan& plan, const Step& step, Parallelism parallelism,
                     const std::set<std::int64_t>& activations) {
  const Collective& call = plan.comms.collectives[step.call];
  if (IsAllToAll(call.kind)) return Purpose::kAllToAll;
  if (parallelism != Parallelism::kUnknown) {
    if (!IsFloat(call.dtype) || Sum(call.in_numel) <= 1) return Purpose::kOther;
    if (parallelism == Parallelism::kShardedData) return Purpose::kShardedData;
    return Reduces(call.kind) ? Purpose::kReplicatedData : Purpose::kOther;
  }
  if (IsTransfer(call.kind)) return Purpose::kTransfer;
  if (IsBarrier(call.kind) || IsRooted(call.kind) || !IsFloat(call.dtype)) return Purpose::kOther;
  // ZeRO gathers tensors that existed before the step. Tensor parallelism moves whole activations.
  const bool sends_state = !step.inputs.empty() && step.inputs.front() != kNone &&
                           plan.storages[plan.StorageOf(step.inputs.front())].is_input;
  if (sends_state && !Reduces(call.kind)) return Purpose::kShardedData;
  const std::int64_t elements = std::max(Sum(call.in_numel), Sum(call.out_numel));
  return elements > 1 && activations.contains(elements) ? Purpose::kTensor : Purpose::kOther;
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

}  // namespace

Schedule MakeSchedule(const Plan& plan, const SourceFinder& source_of) {
  const std::vector<bool> host_reads = FindHostReads(plan);
  Schedule schedule;
  std::map<std::pair<std::string, std::vector<Kernel>>, int> operators;
  std::map<std::string, int> modules;
  std::int64_t most_bytes = plan.live_bytes.empty() ? 0 : plan.live_bytes.front();
  for (std::size_t index = 0; index < plan.steps.size(); ++index) {
    const Step& step = plan.steps[index];
    if (step.call != kNone) {
      schedule.steps.push_back({.kind = step.kind, .subject = step.call});
      continue;
    }
    if (plan.classes[step.node] == NodeClass::kSkipped) continue;
    for (OperatorKernels& op : KernelsOf(*plan.program, step.node)) {
      if (op.kernels.empty()) continue;
      const std::int64_t new_bytes = std::max<std::int64_t>(plan.live_bytes[index] - most_bytes, 0);
      most_bytes += new_bytes;
      schedule.steps.push_back(
          {Step::Kind::kOperator, host_reads[op.node],
           IndexIn(schedule.operators, operators,
                   {std::string(plan.nodes()[op.node].name), std::move(op.kernels)}),
           IndexIn(schedule.modules, modules, WithoutNumbers(source_of(op.node).module)),
           static_cast<float>(new_bytes)});
    }
  }
  return schedule;
}

Workload DescribeWork(const Plan& plan) {
  const SourceFinder source_of(*plan.program);
  Workload work{.flops = FlopsByType(plan),
                .purposes = FindPurposes(plan),
                .operators = CountOperators(plan),
                .table = TabulateWork(plan, source_of),
                .schedule = MakeSchedule(plan, source_of)};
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

// A tensor from before the step is assumed to live throughout, unless its first use overwrites it,
// as with FSDP's unsharded weights. Every other tensor lives from its first use to its last.
MemoryHolders FindMemoryHolders(const Plan& plan) {
  std::vector<bool> is_after_forward(plan.nodes().size());  // In backward or an optimizer step.
  for (const NodeIndex index : plan.program->tree.top_down()) {
    const Node& node = plan.nodes()[index];
    const NodeIndex parent = plan.program->tree.parent(index);
    is_after_forward[index] = StartsBackwardWork(node) || IsOptimizerStep(node) ||
                              (parent != kNoNode && is_after_forward[parent]);
  }
  struct Life {
    StepIndex first = kNone;
    StepIndex last = kNone;
    std::optional<bool> is_first_read;
  };
  std::vector<Life> lives(plan.storages.size());
  for (StepIndex index = 0; index < std::ssize(plan.steps); ++index) {
    const Step& step = plan.steps[index];
    ForEachValue(step, [&](ValueIndex value) {
      Life& life = lives[plan.StorageOf(value)];
      if (life.first == kNone) life.first = index;
      life.last = index;
    });
    for (std::size_t i = 0; i < step.accesses.size(); ++i) {
      if (step.inputs[i] == kNone || step.accesses[i] == Access::kNone) continue;
      std::optional<bool>& is_first_read = lives[plan.StorageOf(step.inputs[i])].is_first_read;
      if (!is_first_read) is_first_read = step.accesses[i] != Access::kOverwrite;
    }
  }
  const auto lives_throughout = [&](std::size_t storage) {
    return plan.storages[storage].is_input && lives[storage].is_first_read.value_or(true);
  };
  std::vector<double> change(plan.steps.size() + 1);
  for (std::size_t storage = 0; storage < lives.size(); ++storage) {
    if (lives[storage].first == kNone || lives_throughout(storage)) continue;
    change[lives[storage].first] += static_cast<double>(plan.storages[storage].bytes);
    change[lives[storage].last + 1] -= static_cast<double>(plan.storages[storage].bytes);
  }
  for (std::size_t step = 1; step < change.size(); ++step) change[step] += change[step - 1];
  const auto peak = std::ranges::max_element(change) - change.begin();
  MemoryHolders holders;
  std::map<std::string_view, double> makers;
  for (std::size_t storage = 0; storage < lives.size(); ++storage) {
    const Life& life = lives[storage];
    if (life.first == kNone ||
        (!lives_throughout(storage) && (life.first > peak || life.last < peak))) {
      continue;
    }
    const NodeIndex maker = plan.steps[life.first].node;
    std::int64_t& made = is_after_forward[maker] ? holders.backward : holders.forward;
    std::int64_t& held = lives_throughout(storage) ? holders.older : made;
    held = SaturatingAdd(held, plan.storages[storage].bytes);
    if (!plan.storages[storage].is_input) {
      makers[plan.nodes()[maker].name] += static_cast<double>(plan.storages[storage].bytes);
    }
  }
  const auto largest =
      std::ranges::max_element(makers, {}, [](const auto& maker) { return maker.second; });
  if (largest != makers.end()) holders.largest_maker = largest->first;
  return holders;
}

}  // namespace et
