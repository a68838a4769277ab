#include "et/gate/difference.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <tuple>
#include <utility>

#include "et/base/numbers.h"
#include "et/base/parallel.h"
#include "et/base/text.h"
#include "et/cost/machine.h"
#include "et/job/signatures.h"
#include "et/ops/op_traits.h"

namespace et {
namespace {

using enum Change::Effect;
constexpr std::string_view kRewriteAdvice =
    "Rewrite the baseline from the code before this change, with --write-baseline, and compare "
    "again.";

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

// Whether the FLOPs in wider dtypes grew by more than the total did, as when autocast is lost.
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

// Merges a change that several ranks or groups (the owners) have into one line. If a figure moved
// by different amounts, the line shows the largest move.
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

void CompareShape(const Baseline& before, const Baseline& after, Difference& difference) {
  const auto traced = [](const Baseline& job) {
    std::vector<int> ranks;
    for (const auto& [rank, work] : job.ranks) ranks.push_back(rank);
    return fmt::format("{} of {}", NamedRanks(ranks), job.world_size);
  };
  if (traced(before) != traced(after)) {
    difference.push_back({kWorse, "the job", "", traced(before), traced(after),
                          "a baseline holds for one set of ranks"});
    if (after.ranks.size() == 1 && after.world_size > 1 && before.ranks.size() > 1) {
      difference.back().advice =
          "The baseline is of a whole job. Pass the folder of all its ranks, without --rank.";
    }
  }
  if (before.steps != after.steps) {
    difference.push_back({kChanged, "recorded steps", "", std::to_string(before.steps),
                          std::to_string(after.steps)});
  }
}

// Whether only the guessed process groups differ. Releases that wrote format 1 may guess otherwise.
bool OnlyGuessedGroupsDiffer(const Baseline& before, const Baseline& after) {
  const auto all_calls = [](const Baseline& job) {
    Counts all;
    for (const auto& [group, calls] : job.collectives) {
      for (const auto& [call, count] : calls) all[call] = SaturatingAdd(all[call], count);
    }
    return all;
  };
  return before.is_old &&
         before.findings.contains(std::string(Describe(Rule::kAmbiguousGroup).id)) &&
         all_calls(before) == all_calls(after);
}

void CompareCollectives(const Baseline& before, const Baseline& after, double tolerance,
                        const CollectiveSources& sources, Difference& difference) {
  if (OnlyGuessedGroupsDiffer(before, after)) return;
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

// Compares the ranks that both jobs have. Equal ranks share their tables, so each pair of tables is
// compared only once.
class RankComparison {
 public:
  RankComparison(const Baseline& before, const Baseline& after, const Tolerances& tolerances)
      : tolerances_(tolerances) {
    for (const auto& [rank, now] : after.ranks) {
      if (before.ranks.contains(rank)) Add(rank, before.ranks.at(rank), now);
    }
  }

  void MoveInto(Difference& difference) { changes_.MoveInto(difference, NamedRanks); }
  const CollectiveSources& collective_sources() const { return collective_sources_; }

 private:
  const WorkDifference& WorkOf(const RankWork& old, const RankWork& now) {
    const auto [work, is_new] = work_.try_emplace({old.work.get(), now.work.get()});
    if (is_new && old.work != nullptr && now.work != nullptr) {
      work->second = CompareWork(*old.work, *now.work, tolerances_.cost);
    }
    return work->second;
  }

  // Returns the operators whose calls changed, except those that `work.changes` already lists.
  const Difference& CallsOf(const RankWork& old, const RankWork& now, const WorkDifference& work) {
    const auto [calls, is_new] = calls_.try_emplace({old.operators.get(), now.operators.get()});
    if (!is_new || work.data_differs) return calls->second;
    calls->second = ChangedCalls(*old.operators, *now.operators);
    std::erase_if(calls->second, [&](const Change& call) {
      return std::ranges::count(work.changes, call.what, &Change::what) > 0;
    });
    return calls->second;
  }

  void AddCost(int rank, const RankWork& old, const RankWork& now, const WorkDifference& work) {
    const bool has_tables = old.work != nullptr && now.work != nullptr;
    if (has_tables && old.work->is_on_gpu != now.work->is_on_gpu) {
      return changes_.Add(rank, {kUndecided, "the recording's device", "",
                                 ReferenceMachine(old.work->is_on_gpu).name, work.machine,
                                 "costs on two machines cannot be compared"});
    }
    if (has_tables && work.is_priced) {
      changes_.AddFigure(
          rank, {fmt::format("cost (modelled for {})", work.machine), work.ns_before, work.ns_after,
                 tolerances_.cost, CostText, work.cost_source, false, 1});
    } else if (has_tables || *old.operators != *now.operators) {
      changes_.Add(rank, {.effect = kUndecided,
                          .what = "cost",
                          .before = "not known",
                          .after = "of other calls",
                          .note = "a baseline of format 1 cannot be priced",
                          .advice = std::string(kRewriteAdvice)});
    }
    for (const Change& change : work.changes) changes_.Add(rank, change);
  }

  void Add(int rank, const RankWork& old, const RankWork& now) {
    const WorkDifference& work = WorkOf(old, now);
    const auto add = [&](const Figure& figure) { changes_.AddFigure(rank, figure); };
    collective_sources_.insert(work.collective_sources.begin(), work.collective_sources.end());
    AddCost(rank, old, now, work);
    add({"reads of a value on the host", work.reads_before, work.reads_after,
         tolerances_.host_reads, CallsText, work.reads_source});
    // If the operators are equal, ignore the old FLOPs: an earlier release may count differently.
    const Counts& old_flops =
        old.work == nullptr && *old.operators == *now.operators ? now.flops : old.flops;
    const double flops_tolerance = tolerances_.flops;
    const bool is_wider = HasWidened(old_flops, now.flops, flops_tolerance);
    if (is_wider || HasWidened(now.flops, old_flops, flops_tolerance)) {
      changes_.Add(rank, {is_wider ? kWorse : kBetter, "precision", "", SharesText(old_flops),
                          SharesText(now.flops), "", is_wider ? work.flops_source : std::nullopt});
    }
    add({"FLOPs", Total(old_flops), Total(now.flops) - work.flops_from_data, flops_tolerance,
         FormatFlops, work.flops_source});
    const auto& calls = work.collective_sources;
    add({"bytes sent", old.bytes_sent, now.bytes_sent, tolerances_.bytes_sent, FormatBytes,
         calls.size() == 1 ? std::optional(calls.begin()->second) : std::nullopt,
         work.traffic_follows_data});
    add({"peak memory", old.peak_bytes, now.peak_bytes, tolerances_.peak_memory, FormatBytes,
         work.cost_source, work.data_differs});
    if (tolerances_.gates_operators) {
      add({"operators", Total(*old.operators), Total(*now.operators), tolerances_.operators,
           CallsText, work.cost_source});
    }
    for (const Change& call : CallsOf(old, now, work)) changes_.Add(rank, call);
  }

  const Tolerances& tolerances_;
  Gathered<int> changes_;
  CollectiveSources collective_sources_;
  std::map<std::pair<const WorkTable*, const WorkTable*>, WorkDifference> work_;
  std::map<std::pair<const Counts*, const Counts*>, Difference> calls_;
};

void CompareFindings(const Baseline& before, const Baseline& after, Difference& difference) {
  for (const std::string& id : after.findings) {
    if (before.findings.contains(id)) continue;
    difference.push_back({kWorse, "finding " + id, "", "absent", "present"});
  }
  for (const std::string& id : before.findings) {
    if (after.findings.contains(id)) continue;
    difference.push_back({kBetter, "finding " + id, "", "present", "absent"});
  }
}

// A job is slower only if its fastest launch is: noise can slow any launch, but speeds up none.
Change CompareTimes(const StepTime& before, const StepTime& after, double tolerance) {
  const auto text = [](const StepTime& time) {
    return fmt::format("{:.3f} ms ({:.3f} to {:.3f})", time.median_ms(), time.launches_ms.front(),
                       time.launches_ms.back());
  };
  Change change = RateGrowth(before.median_ms(), after.median_ms(), tolerance);
  change.what = "time";
  change.before = text(before);
  change.after = text(after);
  // A thread that shares its core and caches also runs slower while it has the core.
  constexpr double kMostSlowdownOfSharedCore = 2;
  const bool is_busy = after.core_wait_share > kBusyShare;
  const double least_ms = after.launches_ms.front() *
                          (is_busy ? (1 - after.core_wait_share) / kMostSlowdownOfSharedCore : 1);
  const bool is_clear =
      change.effect == kWorse
          ? Growth(before.median_ms(), least_ms) > tolerance && least_ms > before.launches_ms.back()
          : after.launches_ms.back() < before.launches_ms.front();
  if (change.effect != kTolerated && !is_clear) {
    change.effect = kTolerated;
    change.note += is_busy ? ", but the machine was too busy to tell"
                           : ", but the launches are too noisy to tell";
  }
  return change;
}

}  // namespace

Difference Compare(const Baseline& before, const Baseline& after, const Tolerances& tolerances) {
  Difference difference;
  CompareShape(before, after, difference);
  RankComparison ranks(before, after, tolerances);
  CompareCollectives(before, after, tolerances.collectives, ranks.collective_sources(), difference);
  ranks.MoveInto(difference);
  CompareFindings(before, after, difference);
  if (before.time && after.time) {
    difference.push_back(CompareTimes(*before.time, *after.time, tolerances.time));
  }
  std::ranges::stable_sort(difference, {}, [](const Change& change) {
    return std::pair(change.effect, -change.weight);
  });
  return difference;
}

std::vector<std::string> NoticesOfGate(const Baseline& before) {
  if (!before.is_old) return {};
  return {
      "The baseline has format 1, from which a change's cost cannot always be worked out. "
      "Rewrite it with --write-baseline."};
}

Assumptions AssumptionsOfGate(const Baseline& after) {
  Assumptions assumptions;
  for (const auto& [rank, own] : after.ranks) {
    if (own.work == nullptr) continue;
    for (const auto& [signature, entry] : own.work->unseen) {
      assumptions[Assumption::kUnseenWork][std::string(NameInSignature(signature))] += entry.count;
    }
  }
  return assumptions;
}

}  // namespace et
