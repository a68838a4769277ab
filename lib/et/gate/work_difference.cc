#include "et/gate/difference.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <set>
#include <utility>

#include "et/base/numbers.h"
#include "et/base/text.h"
#include "et/cost/prices.h"
#include "et/job/signatures.h"
#include "et/ops/collective_info.h"

namespace et {
namespace {

using enum Change::Effect;
using Weights = std::map<SourceLocation, double>;

std::int64_t TotalOf(const WorkEntries& entries, std::int64_t WorkEntry::* figure) {
  std::int64_t total = 0;
  for (const auto& [signature, entry] : entries) total = SaturatingAdd(total, entry.*figure);
  return total;
}

double Gain(const WorkEntry& old, const WorkEntry& now, std::int64_t WorkEntry::* figure) {
  return static_cast<double>(now.*figure) - static_cast<double>(old.*figure);
}

// Divides `weight` among the source lines of the new calls. A call is new if no baseline call has
// the same previous and next operator. If no call is new, all calls share the weight.
void Blame(const WorkEntry& old, const WorkEntry& now, double weight, Weights& weights) {
  const auto is_new = [&](const auto& source) {
    return !old.neighbours.contains(source.first.second);
  };
  const bool has_new = std::ranges::any_of(now.sources, is_new);
  double calls = 0;
  for (const auto& source : now.sources) {
    if (!has_new || is_new(source)) calls += static_cast<double>(source.second);
  }
  for (const auto& source : now.sources) {
    if (weight <= 0 || (has_new && !is_new(source))) continue;
    weights[source.first.first] += weight * static_cast<double>(source.second) / calls;
  }
}

// Returns the source line with the most weight, summed over all the modules that run that line.
std::optional<SourceLocation> Heaviest(const Weights& weights) {
  std::map<std::pair<std::string, int>, double> lines;
  for (const auto& [place, weight] : weights) lines[{place.file, place.line}] += weight;
  const auto rank = [&](const auto& entry) {
    const SourceLocation& place = entry.first;
    return std::pair(place.file.empty() ? entry.second : lines.at({place.file, place.line}),
                     entry.second);
  };
  const auto heaviest = std::ranges::max_element(weights, {}, rank);
  if (heaviest == weights.end() || heaviest->first == SourceLocation()) return std::nullopt;
  return heaviest->first;
}

// Detects that two recordings had different data: an operator such as nonzero() got the same input
// shapes, but returned other sizes.
class DataChange {
 public:
  DataChange(const WorkTable& before, const WorkTable& after) {
    std::int64_t largest = -1;
    for (const auto& [inputs, now] : after.data_sizes) {
      const auto found = before.data_sizes.find(inputs);
      if (found == before.data_sizes.end()) continue;
      const std::vector<std::int64_t>& old = found->second;
      if (std::set(old.begin(), old.end()) == std::set(now.begin(), now.end())) continue;
      sizes_.insert(old.begin(), old.end());
      sizes_.insert(now.begin(), now.end());
      moves_traffic =
          moves_traffic || NameInSignature(inputs) == ToString(CollectiveKind::kAllToAllSingle);
      if (Sum(old) <= largest) continue;
      largest = Sum(old);
      name = NameInSignature(inputs);
      growth = Growth(static_cast<double>(largest), static_cast<double>(Sum(now)));
      // Count loop trips as non-zero sizes, since an MoE job may skip an expert that got no tokens.
      const auto trips = [](const std::vector<std::int64_t>& sizes) {
        return std::ssize(sizes) - std::ranges::count(sizes, 0);
      };
      added_trips_ = trips(now) - trips(old);
      most_trips_ = std::max(trips(now), trips(old));
    }
  }

  bool has_other_trips() const { return added_trips_ != 0; }
  bool differs() const { return !sizes_.empty(); }

  // Removes from both sides the calls whose differences the data explains.
  void RemoveFrom(WorkEntries& before, WorkEntries& after) const {
    if (!differs()) return;
    const auto form = [&](const std::string& signature) {
      return WithoutSizes(WithoutLayouts(signature), sizes_);
    };
    std::map<std::string, std::array<std::int64_t, 2>> counts;
    for (const auto& [signature, entry] : before) {
      counts[form(signature)][0] += std::min(entry.count, kMostCalls);
    }
    for (const auto& [signature, entry] : after) counts[form(signature)][1] += entry.count;
    const auto follows = [&](const auto& entry) {
      const std::string own = form(entry.first);
      const auto [old, now] = counts.at(own);
      if (old == now) return Contains(own, "?");
      if (added_trips_ == 0 || old == 0 || now == 0 || (now - old) % added_trips_ != 0) {
        return false;
      }
      // The data explains the new count if the call runs `each` times in nearly every trip of an
      // MoE's loop over experts. Only nearly, because a layer's first trip may lack the call.
      const std::int64_t each = (now - old) / added_trips_;
      return each > 0 && 4 * std::max(old, now) >= 3 * SaturatingMultiply(each, most_trips_);
    };
    std::erase_if(before, follows);
    std::erase_if(after, follows);
  }

  std::string name;   // The data-dependent operator with the largest results.
  double growth = 0;  // How much the sum of its sizes grew, in percent.
  bool moves_traffic = false;

 private:
  static constexpr std::int64_t kMostCalls = std::int64_t{1} << 32;

  std::set<std::int64_t> sizes_;
  std::int64_t added_trips_ = 0;
  std::int64_t most_trips_ = 0;
};

std::string NanosecondsText(double ns) { return FormatMicroseconds(ns / 1e3); }

// Rates a change in data-dependent work. MoE routing only moves tokens between experts, so if their
// total grows much, the code may have changed.
Change RateDataChange(const DataChange& data, double old_ns, double new_ns, double allowed_ns,
                      const std::string& machine) {
  constexpr double kMoreThanChance = 15;
  const bool is_unsure = data.growth > kMoreThanChance && new_ns - old_ns > allowed_ns;
  return {is_unsure ? kUndecided : kTolerated,
          fmt::format("work that follows the data (time estimated for {})", machine),
          "",
          NanosecondsText(old_ns),
          NanosecondsText(new_ns),
          fmt::format("{} gave other sizes{}; record with one seed to compare it", data.name,
                      is_unsure ? fmt::format(", {:.0f}% more in all", data.growth) : "")};
}

Counts CountsOf(const WorkEntries& entries) {
  Counts counts;
  for (const auto& [signature, entry] : entries) counts[signature] = entry.count;
  return counts;
}

// Returns a Change for each operator whose calls differ, with its gain in `figure` and source line.
Difference Details(const WorkEntries& before, const WorkEntries& after,
                   std::int64_t WorkEntry::* figure) {
  std::map<std::string, std::pair<double, Weights>, std::less<>> names;
  ForEachKey(before, after,
             [&](const std::string& signature, const WorkEntry& old, const WorkEntry& now) {
               auto& [gain, weights] = names[std::string(NameInSignature(signature))];
               gain += Gain(old, now, figure);
               Blame(old, now, Gain(old, now, figure), weights);
             });
  Difference details = ChangedCalls(CountsOf(before), CountsOf(after));
  for (Change& change : details) {
    change.weight = names[change.what].first;
    change.source = Heaviest(names[change.what].second);
  }
  return details;
}

// Returns the source line at which `figure` grew most. Matrix products count only by their net
// gain, because one often replaces another, as when matmul replaces linear.
std::optional<SourceLocation> PlaceOfGain(const WorkEntries& before, const WorkEntries& after,
                                          std::int64_t WorkEntry::* figure) {
  double added = 0;
  double net = 0;
  ForEachKey(before, after, [&](const std::string&, const WorkEntry& old, const WorkEntry& now) {
    if (old.flops == 0 && now.flops == 0) return;
    added += std::max(Gain(old, now, figure), 0.0);
    net += Gain(old, now, figure);
  });
  Weights weights;
  ForEachKey(before, after, [&](const std::string&, const WorkEntry& old, const WorkEntry& now) {
    const double news = now.flops > 0 && added > 0 ? std::max(net / added, 1e-3) : 1;
    Blame(old, now, Gain(old, now, figure) * news, weights);
  });
  return Heaviest(weights);
}

// Finds calls that changed only in layout or settings. Those choose other kernels, whose speed the
// cost model cannot predict.
std::optional<Change> FindNewLayouts(const WorkEntries& before, const WorkEntries& after,
                                     double total_ns, double tolerance) {
  Counts lost;
  ForEachKey(
      before, after, [&](const std::string& signature, const WorkEntry& old, const WorkEntry& now) {
        if (old.count > now.count) {
          lost[WithoutLayouts(signature)] += std::min(old.count - now.count, std::int64_t{1} << 32);
        }
      });
  WorkEntries is;
  ForEachKey(
      before, after, [&](const std::string& signature, const WorkEntry& old, const WorkEntry& now) {
        const std::int64_t moved = std::min(now.count - old.count, lost[WithoutLayouts(signature)]);
        if (moved <= 0) return;
        WorkEntry& entry = is[signature] = now;
        entry.count = moved;
        entry.ns = now.ns / now.count * moved;
      });
  const double share = 100 * static_cast<double>(TotalOf(is, &WorkEntry::ns)) / total_ns;
  if (is.empty() || share <= tolerance) return std::nullopt;
  // Users recognise a matrix product or convolution best, so the message prefers one.
  const auto& [signature, costliest] = *std::ranges::max_element(
      is, {}, [](const auto& entry) { return std::pair(entry.second.flops > 0, entry.second.ns); });
  Change change{kUndecided,
                fmt::format("the layout or settings of {}", NameInSignature(signature))};
  const std::size_t name_size = NameInSignature(signature).size();
  for (const auto& [other, entry] : before) {
    const bool is_lost = !after.contains(other) || after.at(other).count < entry.count;
    if (is_lost && WithoutLayouts(other) == WithoutLayouts(signature)) {
      change.before = other.substr(name_size);
    }
  }
  change.after = signature.substr(name_size);
  change.note = fmt::format("{:.0f}% of the cost gets other kernels, which the model cannot price",
                            std::min(share, 100.0));
  Weights weights;
  Blame(before.contains(signature) ? before.at(signature) : WorkEntry(), costliest, 1, weights);
  change.source = Heaviest(weights);
  change.cause = fmt::format("{} gets another layout or setting{}", NameInSignature(signature),
                             InModule(change.source));
  return change;
}

void CompareUnseen(const WorkEntries& before, const WorkEntries& after, Difference& changes) {
  Difference details = Details(before, after, &WorkEntry::count);
  for (Change& change : details) {
    if (change.after != "none") change.effect = kUndecided;
    change.note = "the gate cannot see inside it";
    change.weight = 0;
    changes.push_back(std::move(change));
  }
}

// The sizes that no input explains may follow the data in a way that the gate does not know, as the
// tokens of an expert do. That cannot account for much.
std::optional<Change> FindUnexplainedSizes(const Resized& resized, const Machine& machine,
                                           double total_ns) {
  constexpr double kMostShare = 0.1;
  const bool is_on_gpu = resized.table.is_on_gpu;
  const WorkEntries old = Priced({is_on_gpu, resized.guessed_before}, machine).priced;
  const WorkEntries now = Priced({is_on_gpu, resized.guessed_after}, machine).priced;
  const auto [old_ns, new_ns] =
      std::pair<double, double>(TotalOf(old, &WorkEntry::ns), TotalOf(now, &WorkEntry::ns));
  // The time of a small job is mostly that of its calls, so its FLOPs are held to the share too.
  const auto flops_of = [](const WorkEntries& entries) {
    return static_cast<double>(TotalOf(entries, &WorkEntry::flops));
  };
  if (new_ns - old_ns <= kMostShare * total_ns &&
      flops_of(now) - flops_of(old) <= kMostShare * flops_of(resized.table.priced)) {
    return std::nullopt;
  }
  const std::optional<SourceLocation> source = PlaceOfGain(old, now, &WorkEntry::ns);
  return Change{
      .effect = kUndecided,
      .what = fmt::format("work in other sizes (time estimated for {})", machine.name),
      .before = NanosecondsText(old_ns),
      .after = NanosecondsText(new_ns),
      .source = source,
      .advice = OrAccept("Record both sides with one seed to compare them exactly."),
      .cause = fmt::format("tensors{} grew by more than the inputs did", InModule(source))};
}

// Whether every entry's time is known. Format 1 stored a time per signature and no kernels. Such a
// time is trusted only if `other` has the same signature with the same time per call.
bool ArePricesKnown(const WorkEntries& entries, const WorkEntries& other) {
  constexpr double kRounding = 0.01;
  const auto each_ns = [](const WorkEntry& entry) {
    return static_cast<double>(entry.ns) / static_cast<double>(entry.count);
  };
  return std::ranges::all_of(entries, [&](const auto& named) {
    const auto& [signature, entry] = named;
    const auto same = other.find(signature);
    return !entry.kernels.empty() ||
           (same != other.end() &&
            std::abs(each_ns(same->second) - each_ns(entry)) <= 1 + (kRounding * each_ns(entry)));
  });
}

}  // namespace

Price PriceOf(const WorkEntry& entry, const Pricer& pricer) {
  Price sum;
  for (const auto& [kernel, count] : entry.kernels) {
    const Price price = pricer({&kernel, 1});
    sum.host_us += price.host_us * static_cast<double>(count);
    for (std::size_t limit = 0; limit < kLimitNames.size(); ++limit) {
      sum.device_us.at(limit) += price.device_us.at(limit) * static_cast<double>(count);
    }
  }
  return sum;
}

WorkTable Priced(WorkTable table, const Machine& machine) {
  const Pricer pricer{machine.figures, machine.is_gpu, table.is_on_gpu};
  for (auto& [signature, entry] : table.priced) {
    if (entry.kernels.empty()) continue;
    entry.ns = std::llround(std::min(PriceOf(entry, pricer).total_us(machine.is_gpu) * 1e3, 1e18));
  }
  return table;
}

WorkDifference CompareWork(const WorkTable& old_work, const WorkTable& new_work,
                           const Resized* resized, const Machine& machine, double cost_tolerance) {
  const WorkTable before = Priced(old_work, machine);
  const WorkTable after = Priced(resized != nullptr ? resized->table : new_work, machine);
  const DataChange data(before, after);
  WorkTable old = before;
  WorkTable now = after;
  for (const auto part : {&WorkTable::priced, &WorkTable::host_reads, &WorkTable::unseen}) {
    data.RemoveFrom(old.*part, now.*part);
  }
  // Returns the data-dependent part of a figure. Both sides' totals use the baseline's part.
  const auto explained = [](const WorkEntries& all, const WorkEntries& rest, auto figure) {
    return TotalOf(all, figure) - TotalOf(rest, figure);
  };
  const std::int64_t old_data_ns = explained(before.priced, old.priced, &WorkEntry::ns);
  WorkDifference result{
      .machine = machine.name,
      .is_priced = ArePricesKnown(old.priced, now.priced) && ArePricesKnown(now.priced, old.priced),
      .ns_before = TotalOf(before.priced, &WorkEntry::ns),
      .ns_after = SaturatingAdd(old_data_ns, TotalOf(now.priced, &WorkEntry::ns)),
      .reads_before = TotalOf(before.host_reads, &WorkEntry::count),
      .reads_after = SaturatingAdd(explained(before.host_reads, old.host_reads, &WorkEntry::count),
                                   TotalOf(now.host_reads, &WorkEntry::count)),
      .flops_from_data =
          explained(after.priced, now.priced, &WorkEntry::flops) -
          explained(before.priced, old.priced, &WorkEntry::flops) +
          (TotalOf(new_work.priced, &WorkEntry::flops) - TotalOf(after.priced, &WorkEntry::flops)),
      .data_differs = data.differs(),
      .routing_differs = data.has_other_trips(),
      .traffic_follows_data = data.moves_traffic,
      .cost_source = PlaceOfGain(old.priced, now.priced, &WorkEntry::ns),
      .flops_source = PlaceOfGain(old.priced, now.priced, &WorkEntry::flops),
      .reads_source = PlaceOfGain(old.host_reads, now.host_reads, &WorkEntry::count)};
  for (const Change& change : Details(before.collectives, after.collectives, &WorkEntry::count)) {
    if (change.source) result.collective_sources[change.what] = *change.source;
  }
  result.cause = FindCause(before.priced, after.priced, result.cost_source);
  if (new_work.recomputed_layers > old_work.recomputed_layers) {
    result.cause = {
        fmt::format("the backward pass recomputes {}, was {}",
                    Counted(new_work.recomputed_layers, "module"), old_work.recomputed_layers),
        OrAccept(
            "Activation checkpointing costs this time and saves memory. Check that you need it.")};
  }
  result.fused_attention = CompareAttention(old.priced, now.priced);
  if (const Figure& lost = result.fused_attention; lost.is_loss) {
    result.cause = {lost.cause, lost.advice};
  }
  const double total_ns = std::max(static_cast<double>(result.ns_before), 1.0);
  if (data.differs() && (resized == nullptr || data.has_other_trips())) {
    result.changes.push_back(
        RateDataChange(data, static_cast<double>(old_data_ns),
                       static_cast<double>(explained(after.priced, now.priced, &WorkEntry::ns)),
                       total_ns * cost_tolerance / 100, result.machine));
  }
  if (auto sizes =
          resized != nullptr ? FindUnexplainedSizes(*resized, machine, total_ns) : std::nullopt) {
    result.changes.push_back(*std::move(sizes));
  }
  if (auto layout = FindNewLayouts(old.priced, now.priced, total_ns, cost_tolerance)) {
    result.changes.push_back(*std::move(layout));
  }
  CompareUnseen(old.unseen, now.unseen, result.changes);
  for (Change& change : Details(old.host_reads, now.host_reads, &WorkEntry::count)) {
    change.note = FindOp(change.what).exports_data
                      ? "the host waits for it, in .tolist() or .numpy()"
                      : "the host waits for it";
    change.weight = change.weight > 0 ? total_ns * cost_tolerance / 100 : 0;
    result.changes.push_back(std::move(change));
  }
  for (Change& change : Details(old.priced, now.priced, &WorkEntry::ns)) {
    if (change.weight != 0) {
      change.note =
          fmt::format("{}{}, or {:+.1f}% of the kernel time", change.weight < 0 ? "" : "+",
                      NanosecondsText(change.weight), 100 * change.weight / total_ns);
    }
    result.changes.push_back(std::move(change));
  }
  return result;
}

}  // namespace et
