#include "et/rules/families.h"

#include <fmt/format.h>

#include <algorithm>

#include "et/ops/added_ops.h"
#include "et/ops/comm_ops.h"
#include "et/ops/labels.h"

namespace et {
namespace {

std::string_view AdviceFor(const Node& node, bool has_notes) {
  if (IsTritonKernel(node)) {
    return "If you trust the trace's source code, replay with --trust-code, and with its resources "
           "folder beside it; or accept the gap with --expect-failures.";
  }
  if (HoldsGraph(node)) {
    return "If the graph has a library's operator, name the library with --import or "
           "--load-library. If it has a Triton kernel whose source you trust, use --trust-code. Or "
           "accept the gap with --expect-failures.";
  }
  if (IsCompiledCode(node) && has_notes) {
    return "Record the job without torch.compile, or accept the gap with --expect-failures.";
  }
  if (IsCompiledCode(node)) {
    return "Record the job with et_record, which saves Inductor's graphs, or without "
           "torch.compile; "
           "or accept the gap with --expect-failures.";
  }
  if (IsScriptFunction(node)) {
    return "Record the module before it is frozen or optimised, or accept the gap with "
           "--expect-failures.";
  }
  if ((IsLabel(node) || CallsPython(node)) && has_notes) {
    return "Name the function's module with --import; or register the kernel as an operator and "
           "replay with --load-library; or accept the gap with --expect-failures.";
  }
  if (IsLabel(node) || CallsPython(node)) {
    return "Record with et_record and name the function's module with --import; or register the "
           "kernel as an operator and replay with --load-library; or accept the gap with "
           "--expect-failures.";
  }
  const auto is_object = [](const Value& input) {
    return input.is(Value::Kind::kOpaque) && input.text() == "Object";
  };
  const auto is_quantized = [](const RecordedTensor& tensor) {
    return Describe(tensor.dtype()).name.starts_with('q');
  };
  if (std::ranges::any_of(node.inputs, is_object) || AnyTensor(node.inputs, is_quantized) ||
      AnyTensor(node.outputs, is_quantized)) {
    return "No trace holds packed weights, scales or other objects. Record the model before it is "
           "quantized or packed, or accept the gap with --expect-failures.";
  }
  return IsBuiltIn(node) ? ""
                         : "Load the operator's compiled library with --load-library. If it has "
                           "none, accept the gap with --expect-failures.";
}

// Adds evidence with the fraction of all elements that were computed on meta or fake tensors.
void MeasureDatalessWork(const Plan& plan, std::vector<WorkEvidence>& evidence) {
  const Program& program = *plan.program;
  const std::optional<std::int64_t> null_storage = program.null_storage;
  if (!null_storage) return;
  std::int64_t real = 0;
  std::int64_t dataless = 0;
  NodeIndex first = kNoNode;
  const auto elements_of = [&](NodeIndex index, bool has_data) -> std::int64_t {
    const Node& node = program.nodes[index];
    const TensorList tensors = TensorsOf(node.outputs.empty() ? node.inputs : node.outputs);
    if (IsLabel(node) || tensors.empty() || !ComputesBySchema(node) ||
        InfoOf(node).overwrites_self || tensors.front()->shape().empty() ||
        (tensors.front()->storage != null_storage) != has_data) {
      return 0;
    }
    return tensors.front()->numel();
  };
  const auto nodes = program.tree.top_down();
  for (std::size_t i = 0; i < nodes.size(); ++i) {
    const NodeIndex index = nodes[i];
    if (plan.classes[index] == NodeClass::kNotSelected || !IsBuiltIn(program.nodes[index])) {
      continue;
    }
    std::int64_t inside = elements_of(index, true);
    for (const NodeIndex inner : program.tree.descendants(index)) {
      inside = std::max(inside, elements_of(inner, true));
    }
    const std::int64_t own = inside > 0 ? 0 : elements_of(index, false);
    if (own > 0 && first == kNoNode) first = index;
    real = SaturatingAdd(real, inside);
    dataless = SaturatingAdd(dataless, own);
    i += program.tree.descendants(index).size();
  }
  if (dataless == 0) return;
  evidence.push_back(
      {WorkEvidence::Kind::kNoData, program.nodes[first].id, "",
       "most operators ran on meta or fake tensors, so the figures leave out their work",
       static_cast<double>(dataless) /
           (static_cast<double>(dataless) + static_cast<double>(real))});
}

}  // namespace

Finding StandInFinding(Rule rule, const Program& program, NodeIndex node, std::string message) {
  const Node& stood_in = program.nodes[node];
  return {.rule = rule,
          .place = {.node = stood_in.id},
          .message = std::move(message),
          .subject = std::string(stood_in.name),
          .advice = std::string(AdviceFor(stood_in, program.history.has_value()))};
}

std::vector<WorkEvidence> HiddenWorkOf(const Plan& plan) {
  const Program& program = *plan.program;
  std::vector<WorkEvidence> evidence;
  for (const auto& [index, sign] : program.hidden_work) {
    const Node& node = program.nodes[index];
    const NodeClass node_class = plan.classes[index];
    // Skip an extension operator that is run whole or already reported (any class but kExpanded).
    const bool replays_only_inner_nodes =
        IsLabel(node)
            ? node_class == NodeClass::kLabel || plan.roles[index] == Role::kCall
            : IsBuiltIn(node) || IsC10dOperator(node) || node_class == NodeClass::kExpanded;
    if (!replays_only_inner_nodes || node_class == NodeClass::kNotSelected ||
        node_class == NodeClass::kCovered) {
      continue;
    }
    evidence.push_back({sign.kind, node.id, std::string(node.name),
                        fmt::format("{} {}", node.name, sign.message)});
  }
  return evidence;
}

void CheckWork(const Plan& plan, RankDigest& digest) {
  const Program& program = *plan.program;
  for (const auto& [index, reason] : plan.reasons) {
    digest.findings.Add(
        StandInFinding(Rule::kHiddenWork, program, index,
                       fmt::format("{} would be stood in: {}", program.nodes[index].name, reason)));
  }
  std::vector<WorkEvidence> evidence = HiddenWorkOf(plan);
  MeasureDatalessWork(plan, evidence);
  const std::vector<WorkEvidence> profiled = MeasureProfiledWork(plan);
  for (const auto& part : {evidence, MeasureGaps(plan), profiled}) {
    digest.findings.Merge(JudgeWork(part, JudgedAt::kStaticCheck));
  }
  // Save only the Kineto evidence. A replay judges the rest itself, given its libraries.
  digest.unreplayed_kernels = JudgeWork(profiled, JudgedAt::kReplay);
}

void AddAssumptionOfCode(const Plan& plan, const Node& node, Assumptions& assumptions) {
  if (IsAddedOp(node, kEquivalentOp)) {
    ++assumptions[Assumption::kEquivalent][std::string(node.name)];
  }
  if (HasFlexAttention(node)) ++assumptions[Assumption::kEquivalent][std::string(kFlexAttention)];
  if (IsAddedOp(node, kTritonOp) && !plan.nodes()[node.parent].Attr("kernel_file").text().empty()) {
    ++assumptions[Assumption::kInductorKernels][std::string(node.name)];
  }
}

Assumptions AssumptionsOf(const Plan& plan) {
  Assumptions assumptions;
  for (const Step& step : plan.steps) {
    if (step.kind == Step::Kind::kOperator) {
      AddAssumptionOfCode(plan, plan.NodeOf(step), assumptions);
    }
    if (step.call == kNone) continue;
    const Collective& call = plan.comms.collectives[step.call];
    const auto add = [&](Assumption assumption) {
      ++assumptions[assumption][std::string(ToString(call.kind))];
    };
    if (step.kind == Step::Kind::kWait) {
      if (step.wait_source != Source::kRecorded) add(Assumption::kWait);
      continue;
    }
    if (Reduces(call.kind) && !call.reduction) add(Assumption::kReduction);
    if (call.state >= CallState::kInFlight) add(Assumption::kInFlight);
  }
  if (plan.program->is_dry_run) {
    assumptions[Assumption::kDryRun]["operators"] =
        std::ranges::count(plan.steps, Step::Kind::kOperator, &Step::kind);
    if (const auto last = plan.program->dry_run.last_step) {
      assumptions[Assumption::kEndedEarly][fmt::format("after step {}", *last)] = 0;
    }
    for (const auto& [line, count] : plan.program->unknown_reads) {
      assumptions[Assumption::kUnknownValues][line] = count;
    }
  }
  return assumptions;
}

}  // namespace et
