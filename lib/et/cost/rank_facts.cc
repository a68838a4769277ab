#include "et/cost/rank_facts.h"

#include <algorithm>
#include <cstdint>
#include <map>
#include <optional>
#include <set>
#include <string>
#include <string_view>
#include <vector>

#include "et/ops/labels.h"
#include "et/plan/touches.h"
#include "et/program/call_context.h"

namespace et {
namespace {

// For each node, whether it is in the backward pass or an optimizer's step.
std::vector<bool> FindPhases(const Plan& plan, RankFacts& facts) {
  const RankProgram& program = *plan.program;
  std::vector<bool> is_late(program.trace.nodes.size());
  for (const NodeIndex index : program.tree.top_down()) {
    const Node& node = program.trace.nodes[index];
    const NodeIndex parent = program.tree.parent(index);
    const bool is_backward = IsBackwardRange(node) || IsBackwardFunction(node);
    is_late[index] = is_backward || IsOptimizerStep(node) || (parent != kNoNode && is_late[parent]);
    if (plan.classes[index] == NodeClass::kNotSelected) continue;
    facts.has_backward = facts.has_backward || is_backward;
    facts.has_optimizer = facts.has_optimizer || IsOptimizerStep(node);
  }
  return is_late;
}

// Tensor parallelism moves whole activations, and ZeRO gathers what is older than the step.
Purpose PurposeInModel(const Plan& plan, const Step& step,
                       const std::set<std::int64_t>& activations) {
  const Collective& call = plan.comms.collectives[step.call];
  if (IsTransfer(call.kind)) return Purpose::kTransfer;
  if (IsAllToAll(call.kind)) return Purpose::kAllToAll;
  if (IsBarrier(call.kind) || IsRooted(call.kind) || !IsFloat(call.dtype)) return Purpose::kOther;
  const bool sends_state = !step.inputs.empty() && step.inputs.front() != kNone &&
                           plan.storages[plan.StorageOf(step.inputs.front())].is_input;
  if (sends_state && !Reduces(call.kind)) return Purpose::kShardedData;
  const std::int64_t elements = std::max(Sum(call.in_numel), Sum(call.out_numel));
  return elements > 1 && activations.contains(elements) ? Purpose::kTensor : Purpose::kOther;
}

std::vector<Purpose> FindPurposes(const Plan& plan) {
  if (plan.comms.collectives.empty()) return {};
  const RankProgram& program = *plan.program;
  const std::vector<Parallelism> guesses =
      ParallelismOfCalls(program.trace, program.tree, program.comms);
  std::map<NodeId, Parallelism> by_node;
  for (std::size_t i = 0; i < guesses.size(); ++i) {
    by_node[program.comms.calls[i].collective.node] = guesses[i];
  }
  std::set<std::int64_t> activations;
  for (const Node& node : program.trace.nodes) {
    if (node.schema == nullptr || !IsLayer(node.name)) continue;
    if (FirstResult(node) != nullptr) activations.insert(FirstResult(node)->numel());
  }
  std::vector<Purpose> purposes(plan.comms.collectives.size());
  for (const Step& step : plan.steps) {
    if (step.kind != Step::Kind::kCollective) continue;
    const Collective& call = plan.comms.collectives[step.call];
    const bool moves_gradients =
        Reduces(call.kind) && IsFloat(call.dtype) && Sum(call.in_numel) > 1;
    Purpose& purpose = purposes[step.call] = PurposeInModel(plan, step, activations);
    if (by_node[call.node] == Parallelism::kUnknown || purpose == Purpose::kAllToAll) continue;
    purpose = Purpose::kOther;
    if (by_node[call.node] == Parallelism::kReplicatedData) {
      if (moves_gradients) purpose = Purpose::kReplicatedData;
    } else if (IsFloat(call.dtype) && Sum(call.in_numel) > 1) {
      purpose = Purpose::kShardedData;
    }
  }
  return purposes;
}

// A tensor that the step does not make is taken to live throughout, unless it is first overwritten,
// as FSDP's unsharded weights are. The others live from their first use to their last.
MemoryHolders FindMemoryHolders(const Plan& plan, const std::vector<bool>& is_late) {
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
  const auto is_older = [&](std::size_t storage) {
    return plan.storages[storage].is_input && lives[storage].is_first_read.value_or(true);
  };
  std::vector<double> change(plan.steps.size() + 1);
  for (std::size_t storage = 0; storage < lives.size(); ++storage) {
    if (lives[storage].first == kNone || is_older(storage)) continue;
    change[lives[storage].first] += static_cast<double>(plan.storages[storage].bytes);
    change[lives[storage].last + 1] -= static_cast<double>(plan.storages[storage].bytes);
  }
  for (std::size_t step = 1; step < change.size(); ++step) change[step] += change[step - 1];
  const auto peak = std::ranges::max_element(change) - change.begin();
  MemoryHolders holders;
  std::map<std::string_view, double> makers;
  for (std::size_t storage = 0; storage < lives.size(); ++storage) {
    const Life& life = lives[storage];
    if (life.first == kNone || (!is_older(storage) && (life.first > peak || life.last < peak))) {
      continue;
    }
    const NodeIndex maker = plan.steps[life.first].node;
    std::int64_t& made = is_late[maker] ? holders.backward : holders.forward;
    std::int64_t& held = is_older(storage) ? holders.older : made;
    held = SaturatingAdd(held, plan.storages[storage].bytes);
    if (!plan.storages[storage].is_input) {
      makers[plan.trace().nodes[maker].name] += static_cast<double>(plan.storages[storage].bytes);
    }
  }
  const auto largest =
      std::ranges::max_element(makers, {}, [](const auto& maker) { return maker.second; });
  if (largest != makers.end()) holders.largest_maker = largest->first;
  return holders;
}

std::optional<RecordedStep> FindRecordedStep(const Plan& plan, const KinetoTimes* kineto) {
  const Notes* const notes = plan.program->notes.get();
  const std::vector<ProfilerStep>& steps = plan.program->profiler_steps;
  if (plan.options.mode != Mode::kFull || !plan.options.subgraph.empty()) return std::nullopt;
  if (kineto != nullptr && kineto->recorded_us > 0 && (!plan.profiler_step || steps.size() == 1)) {
    return RecordedStep{"its Kineto trace", kineto->recorded_us, kineto->communication_us,
                        kineto->hidden_communication_us};
  }
  if (notes == nullptr || !notes->unrecorded_step_ms) return std::nullopt;
  const std::size_t count = plan.profiler_step ? 1 : std::max<std::size_t>(steps.size(), 1);
  return RecordedStep{"its notes", *notes->unrecorded_step_ms * 1e3 * static_cast<double>(count)};
}

}  // namespace

RankFacts FindRankFacts(const Plan& plan, const KinetoTimes* kineto) {
  RankFacts facts{.purposes = FindPurposes(plan), .recorded = FindRecordedStep(plan, kineto)};
  facts.memory = FindMemoryHolders(plan, FindPhases(plan, facts));
  for (const auto& [node, reason] : plan.reasons) {
    ++facts.stood_in[std::string(plan.trace().nodes[node].name)];
  }
  return facts;
}

}  // namespace et
