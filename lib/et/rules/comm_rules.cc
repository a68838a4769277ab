#include <fmt/format.h>

#include <ranges>

#include "et/base/text.h"
#include "et/comm/hangs.h"
#include "et/rules/families.h"

namespace et {
namespace {

// Only dense tensors are checked, because strided views may interleave without sharing an element.
bool IsDense(const RecordedTensor* tensor) {
  return HasData(*tensor) && tensor->layout->Span() == tensor->numel();
}

const SourceLocation* LocateCall(const Exchanges& noted, const Place& place) {
  if (!place.rank || !place.node || *place.rank < 0 || *place.rank >= noted.size()) return nullptr;
  for (int call = 0; call < std::ssize(noted.LogOf(*place.rank).collectives); ++call) {
    if (noted.PlaceOf({*place.rank, call}) == place) return noted.LocationOf({*place.rank, call});
  }
  return nullptr;
}

std::string LinesOfRanks(const Finding& finding, const Exchanges& noted) {
  constexpr std::size_t kShown = 4;
  std::map<std::string, std::vector<int>> by_line;
  for (const Place& place : finding.involves) {
    const std::string line = AtLocation(LocateCall(noted, place));
    if (line.empty() || (by_line.size() == kShown && !by_line.contains(line))) continue;
    by_line[line].push_back(place.rank.value_or(0));
  }
  std::string text;
  for (const auto& [line, ranks] : by_line) {
    text += fmt::format("; {} {}{}", ListRanks(ranks), ranks.size() == 1 ? "is" : "are", line);
  }
  return text;
}

bool HoldsForAllRanks(const Exchanges& noted, bool LogNotes::* fact) {
  return std::ranges::all_of(std::views::iota(0, noted.size()), [&](int rank) {
    const std::optional<LogNotes>& notes = noted.LogOf(rank).notes;
    return notes && (*notes).*fact;
  });
}

// A rank's calls in one Sequence, keyed by their index in it.
using ModuleOrder = std::map<std::int64_t, CallRef>;

std::vector<std::string_view> ModulesOf(const Exchanges& noted, const ModuleOrder& order) {
  std::vector<std::string_view> modules;
  for (const auto& [turn, call] : order) modules.push_back(noted.LocationOf(call)->module);
  return modules;
}

// Reports ranks whose collectives come from the same modules in a different order. Different sets
// of modules are not reported, as they are normal with pipeline stages and tied weights.
void CompareModuleOrders(const Exchanges& noted, const Sequence& sequence,
                         const std::map<int, ModuleOrder>& orders, Findings& findings) {
  std::map<std::vector<std::string_view>, std::vector<int>> ranks_by_order;
  for (const auto& [rank, order] : orders) ranks_by_order[ModulesOf(noted, order)].push_back(rank);
  const auto& [usual, usual_ranks] = *std::ranges::max_element(
      ranks_by_order, {}, [](const auto& entry) { return entry.second.size(); });
  for (const auto& [modules, ranks] : ranks_by_order) {
    if (&modules == &usual || std::multiset(modules.begin(), modules.end()) !=
                                  std::multiset(usual.begin(), usual.end())) {
      continue;
    }
    const auto turn = std::ranges::mismatch(modules, usual).in1 - modules.begin();
    const CallRef odd = std::next(orders.at(ranks.front()).begin(), turn)->second;
    const CallRef other = std::next(orders.at(usual_ranks.front()).begin(), turn)->second;
    Finding finding{
        .rule = Rule::kModuleOrderDiffers,
        .message = fmt::format("rank {} issues {}, where rank {} issues {}; both run the same "
                               "modules, in another order",
                               odd.rank, noted.Describe(odd), other.rank, noted.Describe(other)),
        .involves = {noted.PlaceOf(odd), noted.PlaceOf(other)},
        .subject = FormatList(sequence.ranks)};
    if (ranks.size() == 1 && usual_ranks.size() > 1) {
      finding.place = finding.involves.front();
      finding.source = *noted.LocationOf(odd);
    }
    findings.Add(std::move(finding));
  }
}

void CheckBuffersInFlight(const Plan& plan, Findings& findings) {
  const Program& program = *plan.program;
  if (plan.early_uses.empty()) return;
  std::unordered_map<NodeIndex, const RecordedCall*> calls;
  for (const RecordedCall& call : program.comms.calls) calls[call.node] = &call;
  for (const EarlyUse& use : plan.early_uses) {
    const RecordedCall& call = *calls.at(use.call);
    const Node& user = program.nodes[use.user];
    // Skip operators that the builder added, as the plan overestimates what they read and write.
    if (use.user >= call.safe_from.value_or(0) || user.is_added() ||
        user.thread != program.nodes[call.outer].thread || !IsDense(use.tensor) ||
        !std::ranges::all_of(call.inputs, IsDense) || !std::ranges::all_of(call.outputs, IsDense) ||
        TakesOnlyTheForm(user, *use.tensor) || (!use.writes && call.only_reads)) {
      continue;
    }
    findings.Add(
        Rule::kUsedInFlight, user.id,
        fmt::format("{} {} {} before any wait for {} (node {}){}", user.name,
                    use.writes ? "writes" : "reads", ToText(*use.tensor), ToText(call.collective),
                    call.collective.node, AtLocation(program.Locate(call.outer))));
  }
}

}  // namespace

void CheckCommunication(const Plan& plan, Findings& findings) {
  CheckBuffersInFlight(plan, findings);
  for (std::size_t index = 0; index < plan.classes.size(); ++index) {
    const Node& node = plan.nodes()[index];
    if (!UsesSymmetricMemory(node) || plan.classes[index] == NodeClass::kNotSelected) continue;
    findings.Add(Rule::kSymmetricMemory, node.id,
                 fmt::format("{} communicates through symmetric memory", node.name),
                 std::string(node.name));
  }
}

void CheckModuleOrder(const Exchanges& noted, Findings& findings) {
  const auto is_in_module = [&](CallRef call) {
    return noted.NoteOf(call)->is_in_forward && noted.LocationOf(call) != nullptr;
  };
  std::map<int, std::map<int, ModuleOrder>> orders;  // By sequence and rank.
  for (const auto& [number, turn, calls] : noted.all()) {
    const Sequence& sequence = noted.sequences()[number];
    if (sequence.is_transfer || calls.size() != sequence.ranks.size() ||
        !std::ranges::all_of(calls, is_in_module)) {
      continue;
    }
    for (const CallRef call : calls) orders[number][call.rank][turn] = call;
  }
  for (const auto& [number, of_ranks] : orders) {
    CompareModuleOrders(noted, noted.sequences()[number], of_ranks, findings);
  }
}

Findings ExplainDisagreements(const Findings& findings, const Exchanges& noted) {
  if (!findings.Has(Severity::kError)) return findings;
  std::optional<OddRank> odd = FindOddRank(noted);
  // If all ranks finished a step, none hung: Gloo may just record a call's end after the step.
  const bool cannot_have_hung =
      findings.Has(Rule::kMissingCollective) && HoldsForAllRanks(noted, &LogNotes::has_whole_step);
  Findings explained;
  for (Finding finding : findings) {
    if (cannot_have_hung && finding.rule == Rule::kNeverEnded) continue;
    finding.message += LinesOfRanks(finding, noted);
    if (odd && finding.severity() == Severity::kError &&
        std::ranges::count(finding.involves, odd->place.rank, &Place::rank) > 0) {
      finding.place = odd->place;
      finding.source = odd->source;
      finding.message += ". First, " + odd->what;
      odd.reset();
    }
    explained.Add(std::move(finding));
  }
  explained.Locate([&](const Place& place) { return LocateCall(noted, place); });
  return explained;
}

std::optional<Finding> FindUnevenSteps(const Findings& findings, const Exchanges& noted) {
  if (!HoldsForAllRanks(noted, &LogNotes::has_exited)) return std::nullopt;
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
