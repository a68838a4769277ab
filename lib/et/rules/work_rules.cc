#include "et/rules/work_rules.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "et/base/byte_source.h"
#include "et/base/text.h"
#include "et/ops/added_ops.h"
#include "et/ops/comm_ops.h"
#include "et/ops/labels.h"
#include "et/trace/kineto.h"

namespace et {
namespace {

std::string_view AdviceFor(const Node& node) {
  if (IsTritonKernel(node)) {
    return "If you trust the trace's source code, replay with --trust-code, and with its resources "
           "folder beside it; or accept the gap with --expect-failures.";
  }
  if (HoldsGraph(node)) {
    return "If the graph has a library's operator, name the library with --import or "
           "--load-library; or accept the gap with --expect-failures.";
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

// PyTorch itself works out some shapes on such tensors, so they count only if they outweigh the
// rest.
void CheckForData(const Plan& plan, Findings& findings) {
  const RankProgram& program = *plan.program;
  const std::optional<std::int64_t> null_storage = program.null_storage.value;
  if (!null_storage) return;
  std::int64_t real = 0;
  std::int64_t dataless = 0;
  NodeIndex first = kNoNode;
  const auto elements_of = [&](NodeIndex index, bool has_data) -> std::int64_t {
    const Node& node = program.trace.nodes[index];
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
    if (plan.classes[index] == NodeClass::kNotSelected || !IsBuiltIn(program.trace.nodes[index])) {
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
  if (dataless <= real) return;
  findings.Add(Rule::kRecordedWithoutData, program.trace.nodes[first].id,
               "most operators ran on meta or fake tensors, so the figures leave out their work");
}

// Python's own pauses are short, or rare. A kernel takes most of nearly every call.
bool IsMostlyOneGap(OwnWork& work, double recorded_us) {
  constexpr double kLongerThanPythonUs = 1000;
  std::vector<double>& gaps = work.longest_gaps_us;
  if (gaps.empty()) return false;
  std::ranges::sort(gaps);
  const double usual_us = gaps[(gaps.size() - 1) / 2];
  const double all_us = usual_us * static_cast<double>(gaps.size());
  return usual_us >= kLongerThanPythonUs && all_us >= work.total_us / 2 &&
         all_us >= recorded_us / 10;
}

}  // namespace

Finding StandInFinding(Rule rule, const RankProgram& program, NodeIndex node, std::string message) {
  const Node& stood_in = program.trace.nodes[node];
  return {.rule = rule,
          .place = {.node = stood_in.id},
          .message = std::move(message),
          .subject = std::string(stood_in.name),
          .advice = std::string(AdviceFor(stood_in)),
          .added_in = program.hidden_work.value.certain.contains(node) ? 2 : 1};
}

void CheckWork(const Plan& plan, Findings& findings) {
  const RankProgram& program = *plan.program;
  for (const auto& [index, reason] : plan.reasons) {
    findings.Add(StandInFinding(
        Rule::kHiddenWork, program, index,
        fmt::format("{} would be stood in: {}", program.trace.nodes[index].name, reason)));
  }
  for (const auto& [index, sign] : program.hidden_work.value.suspected) {
    const Node& node = program.trace.nodes[index];
    const NodeClass node_class = plan.classes[index];
    // A library's operator runs whole or is stood in.
    const bool is_shown_whole =
        IsLabel(node)
            ? node_class == NodeClass::kLabel || plan.roles[index] == Role::kCall
            : IsBuiltIn(node) || IsC10dOperator(node) || node_class == NodeClass::kExpanded;
    if (!is_shown_whole || node_class == NodeClass::kNotSelected ||
        node_class == NodeClass::kCovered) {
      continue;
    }
    findings.Add(Rule::kSuspectedWork, node.id, fmt::format("{} {}", node.name, sign),
                 std::string(node.name));
  }
  CheckForData(plan, findings);
}

void CheckAgainstKineto(const Plan& plan, const std::filesystem::path& kineto, const Limits& limits,
                        RankSummary& summary) {
  std::unordered_set<std::string_view> operators;
  std::map<std::string_view, const Node*> others;
  for (std::size_t index = 0; index < plan.classes.size(); ++index) {
    const Node& node = plan.trace().nodes[index];
    const bool is_library_wrapper = plan.classes[index] == NodeClass::kExpanded &&
                                    !IsC10dOperator(node) && !IsFunctionalCollective(node);
    if (plan.classes[index] == NodeClass::kLabel || is_library_wrapper) {
      others.emplace(node.name, &node);
    } else {
      operators.insert(node.name);
    }
  }
  const auto source = OpenFile(kineto);
  if (!source.ok()) return;
  Result<KinetoTimes> times = ReadKinetoTimes(
      **source, plan.trace(), limits,
      [&](std::string_view name) { return IsAten(name) || operators.contains(name); });
  // Ids and names agree between any two recordings of one program.
  if (!times.ok() || times->work_us.empty() ||
      (times->pid != 0 && times->pid != plan.trace().origin.pid)) {
    return;
  }
  summary.matches_kineto = true;
  for (auto& [name, work] : times->own_work) {
    const Node* const node = others.contains(name) ? others.at(name) : nullptr;
    Finding finding{.rule = Rule::kUnaccountedTime, .subject = name};
    if (node != nullptr) finding.place.node = node->id;
    bool is_certain = work.kernels > 0;
    if (is_certain) {
      finding.message =
          fmt::format("{} launched {} outside any operator, which took {:.3f} ms; the first is {}",
                      name.empty() ? "the job" : name, Counted(work.kernels, "kernel"),
                      work.kernels_us / 1000, work.first_kernel.substr(0, 80));
    } else if (!times->has_kernels && IsMostlyOneGap(work, times->recorded_us) &&
               (node == nullptr || !IsDataLoaderRange(*node))) {
      // Gloo records no wait, so in a job with collectives a gap may be one. An optimizer's
      // first step imports modules.
      is_certain = node != nullptr && plan.comms.collectives.empty() &&
                   (!IsLabel(*node) || MayBeCustomFunction(*node));
      finding.message =
          fmt::format("{} spent {:.1f} ms at a stretch in no operator, of the {:.1f} ms recorded",
                      name.empty() ? "the job" : name, work.longest_gaps_us.back() / 1000,
                      times->recorded_us / 1000);
      if (!is_certain && !plan.comms.collectives.empty()) continue;
    } else {
      continue;
    }
    summary.findings.Add(finding);
    finding.rule = Rule::kKernelNotReplayed;
    if (is_certain) summary.unreplayed_kernels.Add(std::move(finding));
  }
}

void AddAssumptionOfCode(const Plan& plan, const Node& node, Assumptions& assumptions) {
  if (IsAddedOp(node, kEquivalentOp)) {
    ++assumptions[Assumption::kEquivalent][std::string(node.name)];
  }
  if (IsAddedOp(node, kTritonOp) &&
      CodeNoteOf(plan.program->notes.get(), plan.trace().nodes[node.parent]) == nullptr) {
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
  if (const Notes* const notes = plan.program->notes.get(); notes != nullptr && notes->is_dry_run) {
    assumptions[Assumption::kDryRun]["operators"] =
        std::ranges::count(plan.steps, Step::Kind::kOperator, &Step::kind);
    for (const auto& [place, count] : notes->unknown_reads) {
      const SourceLocation* const location = notes->FindPlace(place);
      const bool has_line = location != nullptr && !location->file.empty();
      assumptions[Assumption::kUnknownValues]
                 [has_line ? fmt::format("{}:{}", location->file, location->line) : "reads"] +=
          count;
    }
  }
  return assumptions;
}

}  // namespace et
