#include "et/rules/note_rules.h"

#include <fmt/format.h>

#include <algorithm>
#include <map>
#include <unordered_map>
#include <utility>

#include "et/base/text.h"
#include "et/match/noted_hangs.h"
#include "et/ops/comm_ops.h"
#include "et/ops/labels.h"
#include "et/ops/op_traits.h"

namespace et {
namespace {

bool IsDense(const RecordedTensor& tensor) {
  return HasData(tensor) && tensor.layout->Span() == tensor.numel();
}

// The root of a broadcast and the other members of a reduce only read their buffers.
bool OnlySends(const Collective& call, const Notes& notes) {
  if (!call.root || !IsInPlace(call.kind)) return false;
  const auto group = notes.groups.find(call.group.name);
  if (group == notes.groups.end()) return true;
  const std::vector<int>& members = group->second.members;
  const bool is_root = std::ranges::find(members, notes.rank) - members.begin() == *call.root;
  return is_root != Reduces(call.kind);
}

// Whether what runs directly inside the node is code of the job's own that no replay calls.
bool HoldsOwnCode(const Plan& plan, NodeIndex index) {
  const Node& node = plan.trace().nodes[index];
  if (!IsLabel(node)) return plan.classes[index] == NodeClass::kExpanded;
  return MayBeCustomFunction(node) || IsBackwardRange(node) || IsAccumulateGrad(node) ||
         (IsOptimizerStep(node) && !IsStockOptimizerStep(node));
}

struct Stretches {
  double us = 0;
  double longest_us = 0;
  NodeIndex node = kNoNode;
  const SourceLocation* location = nullptr;
};

const PastCall* FindPastCall(std::span<const CallHistory* const> ranks, const Place& place) {
  if (!place.rank || !place.node || *place.rank < 0 || *place.rank >= std::ssize(ranks)) {
    return nullptr;
  }
  const std::vector<PastCall>& calls = ranks[*place.rank]->calls;
  const auto found = std::ranges::find(calls, place.node, &PastCall::node);
  return found != calls.end() ? &*found : nullptr;
}

const SourceLocation* LocateCall(std::span<const CallHistory* const> ranks, const Place& place) {
  const PastCall* const call = FindPastCall(ranks, place);
  return call != nullptr ? ranks[place.rank.value_or(0)]->FindPlace(call->place) : nullptr;
}

std::string LinesOfRanks(const Finding& finding, std::span<const CallHistory* const> ranks) {
  constexpr std::size_t kShown = 4;
  std::map<std::string, std::vector<int>> by_line;
  for (const Place& place : finding.involves) {
    const std::string line = AtLocation(LocateCall(ranks, place));
    if (line.empty() || (by_line.size() == kShown && !by_line.contains(line))) continue;
    by_line[line].push_back(place.rank.value_or(0));
  }
  std::string text;
  for (const auto& [line, alike] : by_line) {
    text += alike.size() == 1 ? fmt::format("; rank {} is{}", alike.front(), line)
                              : fmt::format("; ranks {} are{}", FormatList(alike), line);
  }
  return text;
}

}  // namespace

RankNotes ReadRankNotes(const RankPaths& paths, Trace& trace) {
  if (!paths.notes) return {};
  const auto report = [&](Rule rule, const std::string& what) {
    trace.findings.Add(rule, std::nullopt, paths.notes->filename().string() + what);
  };
  const auto source = OpenFile(*paths.notes);
  Result<Notes> notes = source.ok() ? ReadNotes(**source, paths.limits) : source.error();
  const bool stands_alone = paths.notes == paths.trace;
  const bool needs_no_trace =
      notes.ok() && (notes->keeps_latest || (notes->is_dry_run && !notes->has_whole_step));
  if (stands_alone && !needs_no_trace) {
    report(Rule::kMissingRank, " has no trace beside it");
  }
  if (!notes.ok()) {
    report(Rule::kNotesCutOff, " is ignored: " + notes.error().message);
    return {};
  }
  if (const auto why = stands_alone ? std::nullopt : FindOtherRun(*notes, trace)) {
    report(Rule::kNotesOfAnotherRun, " is ignored, as the notes are of another run: " + *why);
    return {};
  }
  if (notes->keeps_latest) {
    report(Rule::kNoWholeStep, " holds only the latest collectives");
  } else if (stands_alone && notes->is_dry_run) {
    report(Rule::kNoWholeStep, " says that the rank ended before its recorded step");
  } else if (notes->is_closed && !notes->has_whole_step) {
    report(Rule::kNoWholeStep, " says that the job ended within the step");
  } else if (notes->has_failed) {
    trace.findings.Add(
        {.rule = Rule::kNoWholeStep,
         .message =
             paths.notes->filename().string() + " says that the recorder failed within the step",
         .advice = "The job's output says why. Remove the notes to check the trace alone."});
  } else if (!notes->is_closed && trace.is_whole) {
    report(Rule::kNotesCutOff, " is cut off" + (notes->fault.empty() ? "" : ": " + notes->fault) +
                                   ", so time outside operators is not checked");
  }
  for (const std::int64_t parameters : notes->idle_optimizers) {
    report(Rule::kIdleOptimizer,
           fmt::format(" says that an optimizer of {} does not take part in every step",
                       Counted(parameters, "parameter")));
  }
  return RankNotes(*std::move(notes));
}

void CheckBuffersInFlight(const Plan& plan, Findings& findings) {
  const RankProgram& program = *plan.program;
  const Notes* const notes = program.notes.get();
  if (notes == nullptr) return;
  std::unordered_map<NodeIndex, const RecordedCall*> calls;
  for (const RecordedCall& call : program.comms.calls) calls[call.node] = &call;
  for (const EarlyUse& use : plan.early_uses) {
    const RecordedCall& call = *calls.at(use.call);
    const Node& user = program.trace.nodes[use.user];
    // Strided views may interleave without sharing an element.
    const auto is_dense = [](const RecordedTensor* buffer) { return IsDense(*buffer); };
    // An added operator is taken to read and write more than it may.
    if (use.user >= call.safe_from.value_or(0) || user.is_added() ||
        user.thread != program.trace.nodes[call.outer].thread || !IsDense(*use.tensor) ||
        !std::ranges::all_of(call.inputs, is_dense) ||
        !std::ranges::all_of(call.outputs, is_dense) || TakesOnlyTheForm(user, *use.tensor) ||
        (!use.writes && OnlySends(call.collective, *notes))) {
      continue;
    }
    findings.Add(
        Rule::kUsedInFlight, user.id,
        fmt::format("{} {} {} before any wait for {} (node {}){}", user.name,
                    use.writes ? "writes" : "reads", ToText(*use.tensor), ToText(call.collective),
                    call.collective.node,
                    AtLocation(program.notes.Locate(program.trace, program.tree, call.outer))));
  }
}

Findings FindUnaccountedTime(const Plan& plan, Rule certain) {
  constexpr double kLeastShare = 0.1;
  constexpr double kLongerThanPythonUs = 1000;
  constexpr double kLongerThanTransformsUs = 5000;  // Four nested vmaps take over 1 ms to unwind.
  enum class Doubt : std::uint8_t { kSure, kMayBePython, kMayBeOtherWork };
  const RankProgram& program = *plan.program;
  const Notes* const notes = program.notes.get();
  if (notes == nullptr || notes->gaps.empty() || !notes->is_closed) return {};
  std::unordered_map<std::int64_t, NodeIndex> nodes;
  for (NodeIndex index = 0; index < std::ssize(program.trace.nodes); ++index) {
    nodes[program.trace.nodes[index].record_id] = index;
  }
  nodes.erase(0);
  std::vector<bool> is_reported(program.trace.nodes.size());
  for (const NodeIndex index : program.tree.top_down()) {
    const NodeIndex parent = program.tree.parent(index);
    const Node& node = program.trace.nodes[index];
    // An operator that runs takes its own time, and the job waits for a batch.
    is_reported[index] = (parent != kNoNode && is_reported[parent]) || IsDataLoaderRange(node) ||
                         plan.roles[index] == Role::kOperator || IsUnseenCode(node) ||
                         IsCompilation(node) ||
                         (node.standing == Standing::kDescribed && !IsCompiledFrame(node)) ||
                         plan.classes[index] == NodeClass::kStoodIn;
  }
  std::map<Doubt, std::map<std::string, Stretches>> by_name;
  std::map<Doubt, double> total_us;
  for (const GapNote& gap : notes->gaps) {
    const auto found = nodes.find(gap.op);
    const NodeIndex index = found != nodes.end() ? found->second : kNoNode;
    if (index != kNoNode && (is_reported[index] || IsFsdpRange(program.trace.nodes[index]) ||
                             plan.classes[index] == NodeClass::kNotSelected)) {
      continue;
    }
    const SourceLocation* location = notes->FindPlace(gap.place);
    const bool is_in_function = index != kNoNode && HoldsOwnCode(plan, index);
    const bool is_in_module = location != nullptr && location->is_in_module();
    std::string name = is_in_module ? "a module" : "the job";
    if (is_in_function) {
      name = program.trace.nodes[index].name;
      location = program.notes.Locate(program.trace, program.tree, index);
    }
    const bool is_short = gap.us < kLongerThanPythonUs;
    // The other threads may be Gloo's.
    if ((is_short && !is_in_function) || (gap.is_on_other_threads && !notes->calls.empty())) {
      continue;
    }
    // A thread that waits for a GPU spins.
    const bool is_models = (is_in_function || is_in_module) && !notes->is_on_gpu;
    const bool may_be_transform =
        is_models && gap.is_in_transform && gap.us < kLongerThanTransformsUs;
    const Doubt doubt = is_short || may_be_transform ? Doubt::kMayBePython
                        : is_models                  ? Doubt::kSure
                                                     : Doubt::kMayBeOtherWork;
    Stretches& stretches = by_name[doubt][name];
    stretches.us += gap.us;
    total_us[doubt] += gap.us;
    if (gap.us > stretches.longest_us) stretches = {stretches.us, gap.us, index, location};
  }
  Findings findings;
  for (const auto& [doubt, all] : by_name) {
    if (total_us[doubt] < kLeastShare * notes->recorded_us) continue;
    for (const auto& [name, stretches] : all) {
      const double share = stretches.us / notes->recorded_us;
      if (doubt == Doubt::kMayBePython &&
          (share < kLeastShare || stretches.us < 10 * kLongerThanPythonUs)) {
        continue;
      }
      const bool is_certain = doubt == Doubt::kSure || (doubt == Doubt::kMayBePython &&
                                                        share > 2.0 / 3 && !notes->is_on_gpu);
      Finding finding{.rule = is_certain ? certain : Rule::kUnaccountedTime,
                      .message = fmt::format(
                          "{} computed for {:.1f} ms in no operator, of the {:.1f} ms recorded",
                          name, stretches.us / 1000, notes->recorded_us / 1000),
                      .subject = name};
      if (stretches.node != kNoNode) finding.place.node = program.trace.nodes[stretches.node].id;
      if (stretches.location != nullptr) finding.source = *stretches.location;
      findings.Add(std::move(finding));
    }
  }
  return findings;
}

std::vector<const CallHistory*> HistoriesOf(std::span<const RankSummary> ranks, int world_size) {
  std::vector<const CallHistory*> histories;
  for (const RankSummary& rank : ranks) {
    if (!rank.history || rank.comms.rank != std::ssize(histories)) return {};
    histories.push_back(&*rank.history);
  }
  if (std::ssize(histories) != world_size) histories.clear();
  return histories;
}

Findings ExplainDisagreements(const Findings& findings, std::span<const CallHistory* const> ranks) {
  if (!findings.Has(Severity::kError)) return findings;
  std::optional<OddRank> odd = FindOddRank(Histories(ranks));
  // Gloo may record a call's end after the step that waited for it.
  const bool cannot_have_hung = findings.Has(Rule::kMissingCollective) &&
                                std::ranges::all_of(ranks, &CallHistory::has_whole_step);
  Findings explained;
  for (Finding finding : findings) {
    if (cannot_have_hung && finding.rule == Rule::kNeverEnded) continue;
    finding.message += LinesOfRanks(finding, ranks);
    if (odd && finding.severity() == Severity::kError &&
        std::ranges::count(finding.involves, odd->place.rank, &Place::rank) > 0) {
      finding.place = odd->place;
      finding.source = odd->source;
      finding.message += ". First, " + odd->what;
      odd.reset();
    }
    explained.Add(std::move(finding));
  }
  explained.Locate([&](const Place& place) { return LocateCall(ranks, place); });
  return explained;
}

std::optional<Finding> FindUnevenSteps(const Findings& findings,
                                       std::span<const CallHistory* const> ranks) {
  if (!std::ranges::all_of(ranks, &CallHistory::has_exited)) return std::nullopt;
  std::optional<Finding> uneven;
  for (const Finding& finding : findings) {
    if (finding.severity() != Severity::kError || finding.rule == Rule::kNeverEnded) continue;
    if (finding.rule != Rule::kMissingCollective) return std::nullopt;
    if (uneven) continue;
    uneven = {.rule = Rule::kNoWholeStep,
              .message = "the job ran to its end, so its ranks recorded different parts of it: " +
                         finding.message,
              .subject = "uneven steps",
              .advice = "Record steps that every rank takes, and end each with et_replay.step()."};
  }
  return uneven;
}

}  // namespace et
