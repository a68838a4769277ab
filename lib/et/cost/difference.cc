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
#include "et/ops/op_traits.h"

namespace et {
namespace {

using enum Change::Effect;
constexpr std::string_view kRewriteAdvice = "Rewrite the baseline with --write-baseline.";

using Formatter = std::string (*)(std::int64_t);

std::string CallsText(std::int64_t calls) { return Counted(calls, "call"); }

std::int64_t Total(const Counts& counts) {
  std::int64_t total = 0;
  for (const auto& [key, count] : counts) total = SaturatingAdd(total, count);
  return total;
}

// Calls `visit(key, before, after)` for each key of either map, with a blank for the absent side.
template <typename Map, typename Visitor>
void ForEachKey(const Map& before, const Map& after, const Visitor& visit) {
  const typename Map::mapped_type blank{};
  for (const auto& [key, value] : after) {
    visit(key, before.contains(key) ? before.at(key) : blank, value);
  }
  for (const auto& [key, value] : before) {
    if (!after.contains(key)) visit(key, value, blank);
  }
}

// "aten::mm(...)" goes under "aten::mm", as "(...)".
std::map<std::string, Counts> ByName(const Counts& signatures) {
  std::map<std::string, Counts> names;
  for (const auto& [signature, count] : signatures) {
    const std::size_t open = std::min(signature.rfind('('), signature.size());
    names[signature.substr(0, open)][signature.substr(open)] = count;
  }
  return names;
}

// The calls that `ours` has and `theirs` lacks.
std::string Surplus(const Counts& ours, const Counts& theirs) {
  constexpr std::size_t kShown = 2;
  std::vector<std::string> parts;
  ForEachKey(theirs, ours, [&](const std::string& key, std::int64_t their, std::int64_t our) {
    if (our > their) {
      parts.push_back(our - their > 1 ? fmt::format("{} x {}", our - their, key) : key);
    }
  });
  if (parts.empty()) return "none";
  const std::string more =
      parts.size() > kShown ? fmt::format("; and {} more", parts.size() - kShown) : "";
  parts.resize(std::min(parts.size(), kShown));
  return fmt::format("{}{}", fmt::join(parts, "; "), more);
}

Difference ChangedCalls(const Counts& before, const Counts& after) {
  Difference changes;
  ForEachKey(
      ByName(before), ByName(after),
      [&](const std::string& name, const Counts& old, const Counts& now) {
        if (old == now) return;
        changes.push_back({.what = name, .before = Surplus(old, now), .after = Surplus(now, old)});
      });
  // Those that hold a model's weights name a change best, so they come first.
  std::ranges::stable_partition(changes, [](const Change& change) { return IsLayer(change.what); });
  return changes;
}

// In percent; infinite from nothing.
double Growth(double before, double after) { return 100 * (after - before) / before; }

Change RateGrowth(double before, double after, double tolerance) {
  const double growth = Growth(before, after);
  const Change::Effect beyond = growth > 0 ? kWorse : kBetter;
  Change change{.effect = std::abs(growth) > tolerance || after == 0 ? beyond : kTolerated};
  if (before > 0 && after > 0) {
    change.note = fmt::format("{:+.{}f}%; the tolerance is {}%", growth,
                              std::abs(growth) < 10 ? 2 : 0, tolerance);
  }
  return change;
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

// Shows a change once, however many ranks or groups have it. Where a figure moved by different
// amounts, the one that moved most stands for all.
template <typename Owner>
class Gathered {
 public:
  void AddFigure(const Owner& owner, std::string what, std::int64_t before, std::int64_t after,
                 double tolerance, Formatter format) {
    if (before == after) return;
    const auto [old, now] = std::pair<double, double>(before, after);
    Change change = RateGrowth(old, now, tolerance);
    change.what = std::move(what);
    change.before = format(before);
    change.after = format(after);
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
    entries_[position->second].owners.push_back(owner);
    return entries_[position->second];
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
                        Difference& difference) {
  Gathered<std::string> changes;
  ForEachKey(before.collectives, after.collectives,
             [&](const std::string& group, const Counts& old_calls, const Counts& new_calls) {
               ForEachKey(ByName(old_calls), ByName(new_calls),
                          [&](const std::string& kind, const Counts& old, const Counts& now) {
                            changes.AddFigure(group, kind, Total(old), Total(now), tolerance,
                                              CallsText);
                          });
               for (const Change& call : ChangedCalls(old_calls, new_calls)) {
                 changes.Add(group, call);
               }
             });
  changes.MoveInto(difference, NamedGroups);
}

void CompareRanks(const JobSummary& before, const JobSummary& after, const Tolerances& tolerances,
                  Difference& difference) {
  Gathered<int> changes;
  std::map<std::pair<const Counts*, const Counts*>, Difference> changed_calls;
  for (const auto& [rank, now] : after.ranks) {
    if (!before.ranks.contains(rank)) continue;
    const RankWork& old = before.ranks.at(rank);
    const auto add = [&](std::string_view figure, auto... change) {
      if (AreComparable(before, after, figure)) changes.AddFigure(rank, change...);
    };
    const bool is_wider = HasWidened(old.flops, now.flops, tolerances.flops);
    if (AreComparable(before, after, "flops") &&
        (is_wider || HasWidened(now.flops, old.flops, tolerances.flops))) {
      changes.Add(rank, {is_wider ? kWorse : kBetter, "precision", "", SharesText(old.flops),
                         SharesText(now.flops)});
    }
    add("flops", "FLOPs", Total(old.flops), Total(now.flops), tolerances.flops, FormatFlops);
    add("bytes_sent", "bytes sent", old.bytes_sent, now.bytes_sent, tolerances.bytes_sent,
        FormatBytes);
    add("peak_memory", "peak memory", old.peak_bytes, now.peak_bytes, tolerances.peak_memory,
        FormatBytes);
    add("operators", "operators", Total(*old.operators), Total(*now.operators),
        tolerances.operators, CallsText);
    if (!AreComparable(before, after, "operators")) continue;
    const auto [calls, is_new] =
        changed_calls.try_emplace({old.operators.get(), now.operators.get()});
    if (is_new) calls->second = ChangedCalls(*old.operators, *now.operators);
    for (const Change& call : calls->second) changes.Add(rank, call);
  }
  changes.MoveInto(difference, NamedRanks);
}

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
Change CompareTimes(const StepTime& before, const StepTime& after, double tolerance) {
  constexpr double kDecisiveShare = 0.85;
  const auto text = [](const StepTime& time) {
    return fmt::format("{:.3f} ms ({:.3f} to {:.3f})", time.median_ms(), time.launches_ms.front(),
                       time.launches_ms.back());
  };
  Change change = RateGrowth(before.median_ms(), after.median_ms(), tolerance);
  change.what = "time";
  change.before = text(before);
  change.after = text(after);
  double agreeing = 0;
  for (const double old : before.launches_ms) {
    for (const double now : after.launches_ms) {
      agreeing += (change.effect == kWorse ? now > old : now < old) ? 1 : 0;
    }
  }
  const auto pairs = static_cast<double>(before.launches_ms.size() * after.launches_ms.size());
  if (change.effect != kTolerated && agreeing < kDecisiveShare * pairs) {
    change.effect = kTolerated;
    change.note += ", but the launches are too noisy to tell";
  }
  return change;
}

}  // namespace

Status Tolerances::Set(std::string_view assignment) {
  const std::map<std::string_view, double*> figures = {
      {"flops", &flops},         {"bytes_sent", &bytes_sent},   {"peak_memory", &peak_memory},
      {"operators", &operators}, {"collectives", &collectives}, {"time", &time}};
  const std::string_view name = assignment.substr(0, assignment.find('='));
  std::string_view number = assignment.substr(std::min(name.size() + 1, assignment.size()));
  if (number.ends_with('%')) number.remove_suffix(1);
  if (!figures.contains(name)) {
    return UsageError(
        fmt::format("\"{}\" is not flops, bytes_sent, peak_memory, operators, collectives or time",
                    Printable(name)));
  }
  double percent = -1;
  const char* const end = number.data() + number.size();
  if (std::from_chars(number.data(), end, percent).ptr != end || !std::isfinite(percent) ||
      percent < 0) {
    return UsageError(fmt::format("give a percentage of 0 or more, as in {}=2.5", name));
  }
  *figures.at(name) = percent;
  return Ok();
}

std::string Change::Text() const {
  return fmt::format("{}: was {}, now {}{}", Subject(), before, after,
                     note.empty() ? "" : " (" + note + ")");
}

std::string_view ToString(Change::Effect effect) {
  constexpr auto kNames =
      std::to_array<std::string_view>({"worse", "better", "tolerated", "changed"});
  return kNames.at(static_cast<std::size_t>(effect));
}

Difference Compare(const JobSummary& before, const JobSummary& after,
                   const Tolerances& tolerances) {
  Difference difference;
  CompareShape(before, after, difference);
  if (AreComparable(before, after, "collectives")) {
    CompareCollectives(before, after, tolerances.collectives, difference);
  }
  CompareRanks(before, after, tolerances, difference);
  if (FindingsAreComparable(before, after)) CompareFindings(before, after, difference);
  if (before.time && after.time && AreComparable(before, after, "time")) {
    difference.push_back(CompareTimes(*before.time, *after.time, tolerances.time));
  }
  std::ranges::stable_sort(difference, {}, &Change::effect);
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

std::string NewRuleNotice(Rule rule) {
  return fmt::format("{} is newer than the baseline, so it is no regression. {}", Describe(rule).id,
                     kRewriteAdvice);
}

}  // namespace et
