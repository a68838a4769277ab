#include "et/cost/difference.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <tuple>
#include <utility>

#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/cost/signatures.h"
#include "et/cost/work_difference.h"
#include "et/ops/op_traits.h"

namespace et {
namespace {

using enum Change::Effect;
constexpr std::string_view kRewriteAdvice = "Rewrite the baseline with --write-baseline.";

using CollectiveSources = std::map<std::string, SourceLocation>;
using Formatter = std::string (*)(std::int64_t);

std::string CallsText(std::int64_t calls) { return Counted(calls, "call"); }

std::int64_t Total(const Counts& counts) {
  std::int64_t total = 0;
  for (const auto& [key, count] : counts) total = SaturatingAdd(total, count);
  return total;
}

int ItemSize(std::string_view dtype) {
  const auto info = std::ranges::find(KnownDTypes(), dtype, &DTypeInfo::name);
  return info != KnownDTypes().end() ? info->item_size : 0;
}

// Whether FLOPs moved to wider types, by more than the growth of the whole accounts for.
bool HasWidened(const Counts& before, const Counts& after, double tolerance) {
  const auto gain_from = [&](int item_size) {
    double gain = 0;
    ForEachKey(before, after, [&](const std::string& dtype, std::int64_t old, std::int64_t now) {
      if (ItemSize(dtype) >= item_size) gain += static_cast<double>(now - old);
    });
    return gain;
  };
  const double allowed =
      std::max(gain_from(0), 0.0) + (static_cast<double>(Total(before)) * tolerance / 100);
  return std::ranges::any_of(
      after, [&](const auto& entry) { return gain_from(ItemSize(entry.first)) > allowed; });
}

std::string SharesText(const Counts& flops) {
  std::vector<std::string> shares;
  for (const auto& [dtype, count] : flops) {
    const double share = static_cast<double>(count) / static_cast<double>(Total(flops));
    shares.push_back(flops.size() == 1 ? dtype : fmt::format("{:.0f}% {}", 100 * share, dtype));
  }
  return fmt::to_string(fmt::join(shares, ", "));
}

struct Figure {
  std::string what;
  std::int64_t before = 0;
  std::int64_t after = 0;
  double tolerance = 0;
  Formatter format = CallsText;
  std::optional<SourceLocation> source;
  bool may_follow_data = false;
  double weight = 0;
};

// Shows a change once, however many ranks or groups have it. Where a figure moved by different
// amounts, the one that moved most stands for all.
template <typename Owner>
class Gathered {
 public:
  void AddFigure(const Owner& owner, const Figure& figure) {
    if (figure.before == figure.after) return;
    const auto [old, now] = std::pair<double, double>(figure.before, figure.after);
    Change change = RateGrowth(old, now, figure.tolerance);
    change.what = figure.what;
    change.before = figure.format(figure.before);
    change.after = figure.format(figure.after);
    change.weight = figure.weight;
    if (change.effect == kWorse) change.source = figure.source;
    if (change.effect == kWorse && figure.may_follow_data) {
      change.effect = kUndecided;
      change.note += "; the data differs, and it may follow that";
    }
    Entry& entry = Find(owner, {change.effect, change.what, "", ""}, change);
    entry.varies =
        entry.varies || entry.change.before != change.before || entry.change.after != change.after;
    if (const double size = std::abs(Growth(old, now)); size > entry.size) {
      entry.change = std::move(change);
      entry.size = size;
      entry.largest = owner;
    }
  }

  void Add(const Owner& owner, const Change& change) {
    Find(owner, {change.effect, change.what, change.before, change.after}, change);
  }

  template <typename Namer>
  void MoveInto(Difference& difference, const Namer& name) {
    for (Entry& entry : entries_) {
      entry.change.where = name(entry.owners);
      if (entry.varies) entry.change.where += ", most on " + name(std::vector{entry.largest});
      difference.push_back(std::move(entry.change));
    }
  }

 private:
  using Key = std::tuple<Change::Effect, std::string, std::string, std::string>;

  struct Entry {
    Change change;
    std::vector<Owner> owners;
    bool varies = false;
    double size = 0;
    Owner largest{};
  };

  Entry& Find(const Owner& owner, const Key& key, const Change& change) {
    const auto [position, is_new] = positions_.try_emplace(key, entries_.size());
    if (is_new) entries_.push_back({change});
    Entry& entry = entries_[position->second];
    if (entry.owners.empty() || entry.owners.back() != owner) entry.owners.push_back(owner);
    return entry;
  }

  std::vector<Entry> entries_;
  std::map<Key, std::size_t> positions_;
};

std::string NamedGroups(const std::vector<std::string>& groups) {
  constexpr std::size_t kShown = 4;
  if (groups.size() > kShown) {
    return fmt::format("{} groups such as [{}]", groups.size(), groups.front());
  }
  return fmt::format("group{} [{}]", groups.size() > 1 ? "s" : "", fmt::join(groups, "] ["));
}

bool AreComparable(const JobSummary& before, const JobSummary& after, std::string_view figure) {
  const auto old = before.versions.find(figure);
  const auto now = after.versions.find(figure);
  return old != before.versions.end() && now != after.versions.end() &&
         old->second.Overlaps(now->second);
}

// Not if a later release wrote `before`, since its rules may report less than these.
bool FindingsAreComparable(const JobSummary& before, const JobSummary& after) {
  return before.rules_version && after.rules_version &&
         before.rules_version <= after.rules_version &&
         (before.rules_version == after.rules_version || after.rules_version <= RulesVersion());
}

bool IsNewTo(const JobSummary& baseline, const std::string& id) {
  const std::optional<Rule> rule = FindRule(id);
  return rule && IsNewTo(baseline, *rule) && !baseline.findings.contains(id);
}

void CompareShape(const JobSummary& before, const JobSummary& after, Difference& difference) {
  const auto traced = [](const JobSummary& job) {
    std::vector<int> ranks;
    for (const auto& [rank, work] : job.ranks) ranks.push_back(rank);
    return fmt::format("{} of {}", NamedRanks(ranks), job.world_size);
  };
  if (traced(before) != traced(after)) {
    difference.push_back({kWorse, "the job", "", traced(before), traced(after),
                          "a baseline holds for one set of ranks"});
  }
  if (before.steps != after.steps) {
    difference.push_back({kChanged, "recorded steps", "", std::to_string(before.steps),
                          std::to_string(after.steps)});
  }
}

void CompareCollectives(const JobSummary& before, const JobSummary& after, double tolerance,
                        const CollectiveSources& sources, Difference& difference) {
  const auto source_of = [&](const std::string& kind) {
    return sources.contains(kind) ? std::optional(sources.at(kind)) : std::nullopt;
  };
  Gathered<std::string> changes;
  ForEachKey(before.collectives, after.collectives,
             [&](const std::string& group, const Counts& old_calls, const Counts& new_calls) {
               ForEachKey(ByName(old_calls), ByName(new_calls),
                          [&](const std::string& kind, const Counts& old, const Counts& now) {
                            changes.AddFigure(group, {kind, Total(old), Total(now), tolerance,
                                                      CallsText, source_of(kind)});
                          });
               for (Change& call : ChangedCalls(old_calls, new_calls)) {
                 if (call.after != "none") call.source = source_of(call.what);
                 changes.Add(group, call);
               }
             });
  changes.MoveInto(difference, NamedGroups);
}

std::string CostText(std::int64_t ns) { return FormatMicroseconds(static_cast<double>(ns) / 1e3); }

// Compares the ranks that both jobs have. Like ranks share the comparison of their calls.
class RankComparison {
 public:
  RankComparison(const JobSummary& before, const JobSummary& after, const Tolerances& tolerances)
      : before_(before), after_(after), tolerances_(tolerances) {
    for (const auto& [rank, now] : after.ranks) {
      if (before.ranks.contains(rank)) Add(rank, before.ranks.at(rank), now);
    }
  }

  void MoveInto(Difference& difference) { changes_.MoveInto(difference, NamedRanks); }
  const CollectiveSources& collective_sources() const { return collective_sources_; }

 private:
  bool Compares(std::string_view figure) const { return AreComparable(before_, after_, figure); }

  const WorkDifference& WorkOf(const RankWork& old, const RankWork& now) {
    const auto [work, is_new] = work_.try_emplace({old.work.get(), now.work.get()});
    if (is_new && Compares("cost")) {
      work->second = CompareWork(*old.work, *now.work, tolerances_.cost);
    }
    return work->second;
  }

  // Those that the cost explains are left to it.
  const Difference& CallsOf(const RankWork& old, const RankWork& now, const WorkDifference& work) {
    const auto [calls, is_new] = calls_.try_emplace({old.operators.get(), now.operators.get()});
    if (!is_new || work.data_differs) return calls->second;
    calls->second = ChangedCalls(*old.operators, *now.operators);
    std::erase_if(calls->second, [&](const Change& call) {
      return std::ranges::count(work.changes, call.what, &Change::what) > 0;
    });
    return calls->second;
  }

  void Add(int rank, const RankWork& old, const RankWork& now) {
    const WorkDifference& work = WorkOf(old, now);
    const auto add = [&](std::string_view name, const Figure& figure) {
      if (Compares(name)) changes_.AddFigure(rank, figure);
    };
    collective_sources_.insert(work.collective_sources.begin(), work.collective_sources.end());
    if (Compares("cost") && old.work->machine != now.work->machine) {
      changes_.Add(rank, {kUndecided, "the recording's device", "", old.work->machine,
                          now.work->machine, "costs on two machines cannot be compared"});
    } else if (Compares("cost")) {
      add("cost", {fmt::format("cost (modelled for {})", now.work->machine), work.ns_before,
                   work.ns_after, tolerances_.cost, CostText, work.cost_source, false, 1});
      for (const Change& change : work.changes) changes_.Add(rank, change);
    }
    add("host_reads", {"reads of a value on the host", work.reads_before, work.reads_after,
                       tolerances_.host_reads, CallsText, work.reads_source});
    const double flops_tolerance = tolerances_.flops;
    const bool is_wider = HasWidened(old.flops, now.flops, flops_tolerance);
    if (Compares("flops") && (is_wider || HasWidened(now.flops, old.flops, flops_tolerance))) {
      changes_.Add(rank, {is_wider ? kWorse : kBetter, "precision", "", SharesText(old.flops),
                          SharesText(now.flops), "", is_wider ? work.flops_source : std::nullopt});
    }
    add("flops", {"FLOPs", Total(old.flops), Total(now.flops) - work.flops_from_data,
                  flops_tolerance, FormatFlops, work.flops_source});
    const auto& calls = work.collective_sources;
    add("bytes_sent",
        {"bytes sent", old.bytes_sent, now.bytes_sent, tolerances_.bytes_sent, FormatBytes,
         calls.size() == 1 ? std::optional(calls.begin()->second) : std::nullopt,
         work.traffic_follows_data});
    add("peak_memory", {"peak memory", old.peak_bytes, now.peak_bytes, tolerances_.peak_memory,
                        FormatBytes, work.cost_source, work.data_differs});
    if (!Compares("operators")) return;
    if (!Compares("cost") || tolerances_.gates_operators) {
      add("operators", {"operators", Total(*old.operators), Total(*now.operators),
                        tolerances_.operators, CallsText, work.cost_source});
    }
    for (const Change& call : CallsOf(old, now, work)) changes_.Add(rank, call);
  }

  const JobSummary& before_;
  const JobSummary& after_;
  const Tolerances& tolerances_;
  Gathered<int> changes_;
  CollectiveSources collective_sources_;
  std::map<std::pair<const WorkTable*, const WorkTable*>, WorkDifference> work_;
  std::map<std::pair<const Counts*, const Counts*>, Difference> calls_;
};

void CompareFindings(const JobSummary& before, const JobSummary& after, Difference& difference) {
  for (const std::string& id : after.findings) {
    if (before.findings.contains(id) || IsNewTo(before, id)) continue;
    difference.push_back({kWorse, "finding " + id, "", "absent", "present"});
  }
  for (const std::string& id : before.findings) {
    if (after.findings.contains(id)) continue;
    difference.push_back({kBetter, "finding " + id, "", "present", "absent"});
  }
}

// A rank test, which one disturbed launch cannot decide. Two equal jobs of seven launches each
// reach this share by chance 1.3% of the time.
Change CompareTimes(const StepTime& before, const StepTime& after, double tolerance,
                    Change::Effect if_noisy) {
  constexpr double kDecisiveShare = 0.85;
  constexpr double kShareWithinTolerance = 0.6;
  const auto text = [](const StepTime& time) {
    return fmt::format("{:.3f} ms ({:.3f} to {:.3f})", time.median_ms(), time.launches_ms.front(),
                       time.launches_ms.back());
  };
  const auto share_of_pairs = [&](const auto& holds) {
    double pairs = 0;
    for (const double old : before.launches_ms) {
      for (const double now : after.launches_ms) pairs += holds(Growth(old, now)) ? 1 : 0;
    }
    return pairs / static_cast<double>(before.launches_ms.size() * after.launches_ms.size());
  };
  Change change = RateGrowth(before.median_ms(), after.median_ms(), tolerance);
  change.what = "time";
  change.before = text(before);
  change.after = text(after);
  const bool is_worse = change.effect == kWorse;
  const bool is_clear = share_of_pairs([&](double growth) {
                          return is_worse ? growth > 0 : growth < 0;
                        }) >= kDecisiveShare;
  const bool is_within = !is_worse && share_of_pairs([&](double growth) {
                                        return growth <= tolerance;
                                      }) >= kShareWithinTolerance;
  if (change.effect == kTolerated ? !is_within : !is_clear) {
    change.effect = is_within ? kTolerated : if_noisy;
    change.note += ", but the launches are too noisy to tell";
  }
  return change;
}

}  // namespace

Difference Compare(const JobSummary& before, const JobSummary& after,
                   const Tolerances& tolerances) {
  Difference difference;
  CompareShape(before, after, difference);
  RankComparison ranks(before, after, tolerances);
  if (AreComparable(before, after, "collectives")) {
    CompareCollectives(before, after, tolerances.collectives, ranks.collective_sources(),
                       difference);
  }
  ranks.MoveInto(difference);
  if (FindingsAreComparable(before, after)) CompareFindings(before, after, difference);
  if (before.time && after.time && AreComparable(before, after, "time")) {
    // Release 1 let noise pass, and its baselines keep to that.
    difference.push_back(CompareTimes(*before.time, *after.time, tolerances.time,
                                      before.versions.contains("cost") ? kUndecided : kTolerated));
  }
  std::ranges::stable_sort(difference, {}, [](const Change& change) {
    return std::pair(change.effect, -change.weight);
  });
  return difference;
}

std::vector<std::string> WhatIsNotCompared(const JobSummary& before, const JobSummary& after) {
  std::vector<std::string> notices;
  const auto add = [&](std::string_view figure, std::optional<int> old, std::optional<int> now) {
    const std::string why = old && now
                                ? fmt::format("the baseline has version {}, not {}", *old, *now)
                                : "the baseline lacks it";
    notices.push_back(
        fmt::format("{} was not compared, since {}. {}", figure, why, kRewriteAdvice));
  };
  for (const std::string_view figure : kFigures) {
    if (AreComparable(before, after, figure) ||
        (figure == "time" && !(before.time && after.time))) {
      continue;
    }
    const auto version_in = [&](const JobSummary& job) {
      const auto found = job.versions.find(figure);
      return found == job.versions.end() ? std::nullopt : std::optional(found->second.newest);
    };
    add(figure, version_in(before), version_in(after));
  }
  if (!FindingsAreComparable(before, after)) {
    add("findings", before.rules_version, after.rules_version);
    return notices;
  }
  for (const std::string& id : after.findings) {
    if (IsNewTo(before, id)) notices.push_back(NewRuleNotice(*FindRule(id)));
  }
  return notices;
}

Assumptions AssumptionsOfGate(const JobSummary& before, const JobSummary& after) {
  Assumptions assumptions;
  if (!AreComparable(before, after, "cost")) return assumptions;
  for (const auto& [rank, own] : after.ranks) {
    for (const auto& [signature, entry] : own.work->unseen) {
      assumptions[Assumption::kUnseenWork][std::string(NameInSignature(signature))] += entry.count;
    }
  }
  return assumptions;
}

std::string NewRuleNotice(Rule rule) {
  return fmt::format("{} is newer than the baseline, so it is no regression. {}", Describe(rule).id,
                     kRewriteAdvice);
}

}  // namespace et
