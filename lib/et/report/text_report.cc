#include "et/report/text_report.h"

#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "et/base/text.h"
#include "et/timing/measurements.h"

namespace et {
namespace {

std::string Tally(std::string_view what, const ClassCounts& counts) {
  std::string text = fmt::format("{} of {} {} replayed", counts.replayed(), counts.total(), what);
  if (counts[NodeClass::kStoodIn] > 0) {
    text += fmt::format(", {} stood in", counts[NodeClass::kStoodIn]);
  }
  if (counts[NodeClass::kSkipped] > 0) {
    text += fmt::format(", {} skipped", counts[NodeClass::kSkipped]);
  }
  return text;
}

std::string StreamsText(const RankResult& rank) {
  if (!rank.memory.device) return "";
  std::string text = fmt::format("Streams: {}", rank.setup.streams);
  if (rank.assumptions.contains(Assumption::kOneStream)) {
    text += ", assumed, since no Kineto trace shows the job's";
  } else if (rank.assumptions.contains(Assumption::kStreamWaits)) {
    text += ", with inferred waits, since the Kineto trace has no events";
  }
  if (!rank.setup.max_connections.empty()) {
    text += fmt::format("; {}={}", kMaxConnectionsVariable, rank.setup.max_connections);
  }
  return Printable(text) + "\n";
}

}  // namespace

std::string FindingsText(const Findings& findings, const Job* job) {
  std::string text;
  for (const std::string& line : FindingLines(WorthShowing(findings), job)) text += line + "\n";
  std::set<std::pair<Rule, std::string_view>> advised;
  for (const Finding& finding : findings) {
    if (finding.severity() == Severity::kWarning ||
        !advised.emplace(finding.rule, finding.remedy()).second) {
      continue;
    }
    text += fmt::format("For {}: {}\n", Describe(finding.rule).id, finding.remedy());
  }
  return text;
}

std::string AccountText(const Account& account) {
  constexpr std::array<std::string_view, kNodeClassNames.size()> kPlainNames = {
      "run",   "translated",   "wrapper",  "nested inside others",
      "label", "not selected", "stood in", "skipped"};
  std::string text = Counted(account.nodes.total(), "node");
  std::string_view separator = ": ";
  for (std::size_t i = 0; i < kNodeClassNames.size(); ++i) {
    const std::int64_t count = account.nodes.counts.at(i);
    if (count == 0) continue;
    const std::string_view name = kPlainNames.at(i);
    text += std::exchange(separator, ", ");
    text += name == "wrapper" || name == "label" ? Counted(count, name)
                                                 : fmt::format("{} {}", count, name);
  }
  return text;
}

std::string CommsText(const Job& job) {
  std::string text;
  for (std::size_t index = 0; job.match && index < job.ranks.size(); ++index) {
    const CallLog& comms = job.ranks[index].comms;
    text += fmt::format("rank {}: {}\n", comms.rank,
                        Counted(std::ssize(job.match->ranks[index]), "collective"));
    for (std::size_t number = 0; number < job.match->ranks[index].size(); ++number) {
      const Collective& call = comms.collectives[number];
      const Assignment& assignment = job.match->ranks[index][number];
      text +=
          fmt::format("  node {:<6} {} on {} ({})", call.node, ToText(call),
                      FormatList(job.match->MembersOf(assignment)), ToString(assignment.source));
      if (assignment.peer && !call.peer) {
        text += fmt::format(", from {} (inferred)", *assignment.peer);
      }
      text += Reduces(call.kind) && !call.reduction ? ", sum (assumed)\n" : "\n";
    }
  }
  return text;
}

std::string ReplayHeading(const Job& job, const ReplayRequest& request, int processes) {
  const RankDigest& first = job.ranks.front();
  std::string part = first.profiler_steps.empty() ? "the whole trace" : "all steps";
  if (first.profiler_step) {
    const bool was_chosen = request.job.plan.step.kind == StepChoice::Kind::kNumbered;
    part = fmt::format("step {}{}", *first.profiler_step,
                       was_chosen ? "" : " (the first whole one; --step chooses another)");
  }
  std::string ranks = Counted(job.world_size, "rank");
  if (job.is_partial) {
    ranks = fmt::format("rank {} of {} alone{}", first.comms.rank, job.world_size,
                        request.job.plan.mode == Mode::kCompute ? "" : ", with its peers emulated");
  }
  if (processes < std::ssize(job.ranks)) ranks += fmt::format(" shrunk to {}", processes);
  const bool are_whole = std::ranges::all_of(job.ranks, &RankDigest::is_whole);
  return fmt::format(
      "Replaying {} in {} mode on {}\n{}", part, ToString(request.job.plan.mode), ranks,
      are_whole ? "" : "Salvaging: only the whole nodes of a cut-off file are replayed\n");
}

std::string ReplayText(const std::vector<RankResult>& ranks) {
  if (ranks.empty()) return "";
  const RankSetup& setup = ranks.front().setup;
  std::string text = fmt::format("Device: {}{}\n", setup.device,
                                 setup.backend.empty() ? "" : "; collectives on " + setup.backend);
  text += StreamsText(ranks.front());
  for (const RankResult& rank : ranks) {
    if (rank.account.nodes.total() == 0) continue;
    text += fmt::format(
        "rank {}: {}; {}\n  {}\n  peak memory {} for the whole process; {} of tensors predicted\n",
        rank.rank, Tally("operators", rank.account.operators),
        Tally("collectives", rank.account.collectives), AccountText(rank.account),
        FormatBytes(rank.memory.process), FormatBytes(rank.memory.predicted));
    if (rank.memory.device) {
      text +=
          fmt::format("  {} of tensors measured on the device\n", FormatBytes(*rank.memory.device));
    }
    if (rank.memory.generated_in_pass > 0) {
      text += fmt::format("  the times include generating {} of input tensors again in each pass\n",
                          FormatBytes(rank.memory.generated_in_pass));
    }
    if (rank.evidence.non_finite_outputs > 0) {
      text += fmt::format("  {} came out NaN\n",
                          Counted(rank.evidence.non_finite_outputs, "sampled output"));
    }
    if (rank.substituted.empty()) continue;
    text += fmt::format("  generated indices or masks replaced computed ones at nodes {}\n",
                        FormatList(rank.substituted));
  }
  const Distribution timing = IterationTimes(ranks);
  if (timing.count > 0 && std::ranges::all_of(ranks, &RankResult::finished)) {
    text += fmt::format(
        "Replay time per iteration: {:.3f} ms\n  mean of {}; median {:.3f}, least {:.3f}, most "
        "{:.3f}\n",
        timing.mean, timing.count, timing.p50, timing.min, timing.max);
  }
  return text;
}

std::string RuleText(const RuleInfo& rule) {
  std::string example;
  for (const auto line : std::views::split(rule.example, '\n')) {
    example += fmt::format("    {}\n", std::string_view(line.begin(), line.end()));
  }
  return fmt::format("{} ({})\nWhat should be true: {}\nExample:\n{}What to do: {}\n", rule.id,
                     rule.is_hint ? "warning, which --strict ignores" : ToString(rule.severity),
                     rule.requirement, example, rule.remedy);
}

std::string RuleListText() {
  std::string text;
  for (const RuleInfo& rule : RuleCatalogue()) {
    text += fmt::format("{:<11} {:<11} {}\n", rule.id, ToString(rule.severity), rule.requirement);
  }
  return text;
}

std::string RulesMarkdown() {
  std::string text =
      "# Rules\n\n"
      "Each finding names one of these rules. `et_conformance --explain ID` adds an example. Ids "
      "are never reused.\n\n"
      "| Severity | Effect on the verdict |\n| --- | --- |\n"
      "| `error` | The job is `nonconformant`. |\n"
      "| `incomplete` | Something could not be checked, so the job is `incomplete`. |\n"
      "| `warning` | None, unless you pass `--strict`. |\n"
      "| `warning` (hint) | None. Healthy jobs get these too. |\n\n"
      "This page is generated from `lib/et/base/rules.inc` by `./dev golden`.\n\n"
      "| Id | Severity | Rule | What to do |\n| --- | --- | --- | --- |\n";
  for (const RuleInfo& rule : RuleCatalogue()) {
    text += fmt::format("| {} | {}{} | {} | {} |\n", rule.id, ToString(rule.severity),
                        rule.is_hint ? " (hint)" : "", rule.requirement, rule.remedy);
  }
  return text;
}

}  // namespace et
