#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <ranges>

#include "et/base/text.h"
#include "et/gate/difference.h"
#include "et/gate/gathered.h"

namespace et {
namespace {

using enum Change::Effect;

constexpr std::string_view kRewriteAdvice =
    "Rewrite the baseline from the code before this change, with --write-baseline, and compare "
    "again.";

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

std::string CostText(std::int64_t ns) { return FormatMicroseconds(static_cast<double>(ns) / 1e3); }

std::int64_t BusBytesOf(const StepOrder& order) {
  std::int64_t bytes = 0;
  for (const CallLoad& call : order.calls) bytes = SaturatingAdd(bytes, call.bus_bytes);
  return bytes;
}

// A larger model explains more work, traffic and memory at once.
bool HasMoreParameters(const RankWork& old, const RankWork& now) {
  constexpr double kLeastGrowth = 10;  // In percent.
  return old.memory && now.memory && old.memory->updated_elements > 0 &&
         Growth(static_cast<double>(old.memory->updated_elements),
                static_cast<double>(now.memory->updated_elements)) > kLeastGrowth;
}

// Equal ranks share their tables, so each pair of tables is compared only once.
class RankComparison {
 public:
  RankComparison(const Baseline& before, const Baseline& after, const InputChange& inputs,
                 const Tolerances& tolerances)
      : tolerances_(tolerances),
        inputs_(inputs),
        machine_(after.machine ? after.machine : before.machine) {
    for (const auto& [rank, now] : after.ranks) {
      if (before.ranks.contains(rank)) Add(rank, before.ranks.at(rank), now);
    }
  }

  Gathered<int> changes;
  std::map<std::string, SourceLocation> collective_sources;
  bool has_resized = false;

 private:
  // What is the same for all ranks that have the same two tables.
  struct Shared {
    std::optional<Resized> resized;
    WorkDifference work;
    bool has_more_parameters = false;  // Then `work.cause` says so.
    Difference calls;  // The operators whose calls changed, except those that `work` lists.

    const Resized* resizing() const { return resized ? &*resized : nullptr; }
  };

  const Shared& Share(const RankWork& old, const RankWork& now) {
    const auto [found, is_new] = shared_.try_emplace(
        {old.work.get(), now.work.get(), old.operators.get(), now.operators.get()});
    Shared& shared = found->second;
    if (!is_new) return shared;
    if (old.work != nullptr && now.work != nullptr) {
      if (inputs_.vary && old.order && now.order &&
          (!inputs_.sizes.empty() || old.work->batch_sizes != now.work->batch_sizes)) {
        shared.resized.emplace(Resized::Side{*old.work, *old.order},
                               Resized::Side{*now.work, *now.order}, inputs_);
        has_resized = true;
      }
      // The times in a baseline of format 1 are for the reference machine.
      const Machine& machine =
          machine_ && old.order ? *machine_ : ReferenceMachine(now.work->is_on_gpu);
      shared.work = CompareWork(*old.work, *now.work, shared.resizing(), machine, tolerances_.cost);
      if (const std::optional<Change>& input = inputs_.of_recorded_step; input && !inputs_.vary) {
        shared.work.cause = {
            input->cause,
            OrAccept("Look at the batch size, and at how batches are padded or cut.")};
      }
    }
    shared.has_more_parameters = HasMoreParameters(old, now) && !shared.work.routing_differs;
    if (shared.has_more_parameters) {
      shared.work.cause = {
          fmt::format("the step updates {} parameters, was {}",
                      fmt::group_digits(now.memory->updated_elements),
                      fmt::group_digits(old.memory->updated_elements)),
          OrAccept(
              "Check the size of the model, and which of its parameters are frozen or sharded.")};
    }
    if (shared.work.data_differs || shared.resized) return shared;
    shared.calls = ChangedCalls(*old.operators, *now.operators);
    std::erase_if(shared.calls, [&](const Change& call) {
      return std::ranges::count(shared.work.changes, call.what, &Change::what) > 0;
    });
    return shared;
  }

  Result<Figure> Estimate(const RankWork& old, const RankWork& now, const Shared& shared,
                          const Machine& machine) {
    const auto entries = [](const RankWork& side) {
      const auto values = std::views::values(side.work->priced);
      return std::vector<WorkEntry>(values.begin(), values.end());
    };
    const Result<TimeSpent> before =
        EstimateStep(*old.order, entries(old), machine, old.work->is_on_gpu);
    const Result<TimeSpent> after =
        shared.resized ? EstimateStep(shared.resized->Order(*now.order),
                                      shared.resized->by_position, machine, now.work->is_on_gpu)
                       : EstimateStep(*now.order, entries(now), machine, now.work->is_on_gpu);
    if (!before.ok() || !after.ok()) return before.ok() ? after.error() : before.error();
    const auto ns = [](double us) { return std::llround(std::min(us * 1e3, 1e18)); };
    const WorkDifference& work = shared.work;
    Figure figure{fmt::format("step time (estimated for {})", machine.name),
                  ns(before->step_us),
                  ns(after->step_us),
                  tolerances_.cost,
                  CostText,
                  work.cost_source,
                  work.data_differs,
                  1,
                  work.cause.text,
                  work.cause.advice};
    if (2 * (after->exposed_us - before->exposed_us) > after->step_us - before->step_us) {
      figure.cause = fmt::format("the step waits {} for communication, was {}",
                                 FormatMicroseconds(after->exposed_us),
                                 FormatMicroseconds(before->exposed_us));
      figure.advice = OrAccept(
          "Wait for each collective as late as you can, so that it overlaps with compute.");
      figure.source = FindLongestWait(now);
    }
    return figure;
  }

  // The line of the collectives that carry the most.
  static std::optional<SourceLocation> FindLongestWait(const RankWork& now) {
    std::optional<SourceLocation> source;
    std::int64_t most = -1;
    for (const auto& [signature, entry] : now.work->collectives) {
      for (const auto& [place, calls] : entry.sources) {
        const std::int64_t elements = ElementsIn({{signature, entry.count}});
        if (elements > most && !place.first.file.empty()) {
          std::tie(most, source) = std::pair(elements, place.first);
        }
      }
    }
    return source;
  }

  void AddCost(int rank, const RankWork& old, const RankWork& now, const Shared& shared) {
    const WorkDifference& work = shared.work;
    const bool has_tables = old.work != nullptr && now.work != nullptr;
    if (has_tables && old.work->is_on_gpu != now.work->is_on_gpu) {
      return changes.Add(
          rank,
          {kUndecided, "the recording's device", "", ReferenceMachine(old.work->is_on_gpu).name,
           ReferenceMachine(now.work->is_on_gpu).name, "costs on two machines cannot be compared"});
    }
    if (machine_ && old.order && now.order) {
      auto found = estimates_.find({old.order.get(), now.order.get()});
      if (found == estimates_.end()) {
        found = estimates_
                    .emplace(std::pair(old.order.get(), now.order.get()),
                             Estimate(old, now, shared, *machine_))
                    .first;
      }
      if (found->second.ok()) {
        changes.AddFigure(rank, *found->second);
      } else {
        changes.Add(rank, {.effect = kUndecided,
                           .what = "step time",
                           .before = "not known",
                           .after = "not known",
                           .advice = "Describe the machine's links.",
                           .cause = found->second.error().message});
      }
    } else if (has_tables && work.is_priced) {
      changes.AddFigure(rank, {fmt::format("cost (kernel time, estimated for {})", work.machine),
                               work.ns_before, work.ns_after, tolerances_.cost, CostText,
                               work.cost_source, false, 1, work.cause.text, work.cause.advice});
    } else if (has_tables || *old.operators != *now.operators) {
      changes.Add(rank, {.effect = kUndecided,
                         .what = "cost",
                         .before = "not known",
                         .after = "of other calls",
                         .note = "a baseline of format 1 cannot be priced",
                         .advice = std::string(kRewriteAdvice)});
    }
    for (const Change& change : work.changes) changes.Add(rank, change);
  }

  void AddFlops(int rank, const RankWork& old, const RankWork& now, const Shared& shared) {
    const WorkDifference& work = shared.work;
    // If the operators are equal, ignore the old FLOPs: an earlier release may count differently.
    const Counts& old_flops =
        old.work == nullptr && *old.operators == *now.operators ? now.flops : old.flops;
    const std::int64_t total = Total(now.flops) - work.flops_from_data;
    Counts flops = now.flops;
    for (auto& [dtype, own] : flops) {
      if (!shared.resized || Total(now.flops) == 0) break;
      own = std::llround(static_cast<double>(own) / static_cast<double>(Total(now.flops)) *
                         static_cast<double>(total));
    }
    // Other sizes move the shares of the dtypes a little.
    const double tolerance = std::max(tolerances_.flops, shared.resized ? 10.0 : 0.0);
    if (HasWidened(old_flops, flops, tolerance)) {
      changes.Add(rank, {kWorse, "precision", "", SharesText(old_flops), SharesText(flops), "",
                         work.flops_source, Change::kLeading,
                         OrAccept("Check autocast and the dtype of the model."),
                         "matrix products run in a wider dtype" + InModule(work.flops_source)});
    } else if (HasWidened(flops, old_flops, tolerance)) {
      changes.Add(rank, {kBetter, "precision", "", SharesText(old_flops), SharesText(flops)});
    }
    changes.AddFigure(rank, {"FLOPs", Total(old_flops), total, tolerances_.flops, FormatFlops,
                             work.flops_source, false, 0, work.cause.text, work.cause.advice});
  }

  void AddTraffic(int rank, const RankWork& old, const RankWork& now, const Shared& shared) {
    const auto& calls = shared.work.collective_sources;
    std::int64_t bytes = now.bytes_sent;
    if (shared.resized && old.order && now.order && BusBytesOf(*old.order) > 0) {
      const double growth = static_cast<double>(BusBytesOf(shared.resized->Order(*now.order))) /
                            static_cast<double>(BusBytesOf(*old.order));
      bytes = std::llround(std::min(static_cast<double>(old.bytes_sent) * growth, 1e18));
    }
    const Cause cause =
        shared.has_more_parameters
            ? shared.work.cause
            : Cause{"collectives carry more",
                    OrAccept("Check the size and dtype of what the ranks exchange.")};
    changes.AddFigure(rank,
                      {"bytes sent", old.bytes_sent, bytes, tolerances_.bytes_sent, FormatBytes,
                       calls.size() == 1 ? std::optional(calls.begin()->second) : std::nullopt,
                       shared.work.traffic_follows_data, 1.5, cause.text, cause.advice});
  }

  void AddMemory(int rank, const RankWork& old, const RankWork& now, const Shared& shared) {
    if (!old.memory || !now.memory) {
      return changes.AddFigure(
          rank, {"peak memory", old.peak_bytes, now.peak_bytes, tolerances_.peak_memory,
                 FormatBytes, shared.work.cost_source, shared.work.data_differs || shared.resized});
    }
    const auto [figures, is_new] = memories_.try_emplace({old.memory.get(), now.memory.get()});
    if (is_new) {
      figures->second = CompareMemory(*old.memory, *now.memory, shared.resizing(), shared.work,
                                      tolerances_.peak_memory);
    }
    for (const Figure& figure : figures->second) changes.AddFigure(rank, figure);
  }

  void AddHostWork(int rank, const RankWork& old, const RankWork& now, const Shared& shared) {
    if (old.compiler && now.compiler) {
      for (const Figure& figure : CompareCompiler(*old.compiler, *now.compiler)) {
        changes.AddFigure(rank, figure);
      }
    }
    if (old.later_steps && now.later_steps) {
      for (const Figure& figure : CompareLaterSteps(*old.later_steps, *now.later_steps)) {
        changes.AddFigure(rank, figure);
      }
    }
    if (!old.python || !now.python) return;
    // A loader's work follows the raw rows, whose lengths no tensor may show.
    const DataSlack slack{shared.resized ? 1.25 * std::max(shared.resized->growth, 1.0) : 1,
                          inputs_.vary ? 3 : 1.5};
    Figure figure =
        ComparePython(*old.python, *now.python, slack, tolerances_.python,
                      static_cast<double>(shared.work.ns_before) * tolerances_.cost / 100);
    if (const Cause& cause = shared.work.cause; cause.explains_python) {
      std::tie(figure.cause, figure.advice) = std::tie(cause.text, cause.advice);
    }
    changes.AddFigure(rank, figure);
  }

  void Add(int rank, const RankWork& old, const RankWork& now) {
    const Shared& shared = Share(old, now);
    const WorkDifference& work = shared.work;
    collective_sources.insert(work.collective_sources.begin(), work.collective_sources.end());
    AddCost(rank, old, now, shared);
    changes.AddFigure(rank,
                      {"reads of a value on the host", work.reads_before, work.reads_after,
                       tolerances_.host_reads, CallsText, work.reads_source, false, 0,
                       "the host waits for the device more often" + InModule(work.reads_source),
                       OrAccept("Keep the value in a tensor, or read it in only some steps.")});
    changes.AddFigure(rank, work.fused_attention);
    AddFlops(rank, old, now, shared);
    AddTraffic(rank, old, now, shared);
    AddMemory(rank, old, now, shared);
    AddHostWork(rank, old, now, shared);
    if (tolerances_.gates_operators) {
      changes.AddFigure(rank, {"operators", Total(*old.operators), Total(*now.operators),
                               tolerances_.operators, CallsText, work.cost_source});
    }
    for (const Change& call : shared.calls) changes.Add(rank, call);
  }

  const Tolerances& tolerances_;
  const InputChange& inputs_;
  const std::optional<Machine>& machine_;
  std::map<std::tuple<const WorkTable*, const WorkTable*, const Counts*, const Counts*>, Shared>
      shared_;
  std::map<std::pair<const StepOrder*, const StepOrder*>, Result<Figure>> estimates_;
  std::map<std::pair<const JobMemory*, const JobMemory*>, std::vector<Figure>> memories_;
};

}  // namespace

RankDifference CompareRanks(const Baseline& before, const Baseline& after,
                            const InputChange& inputs, const Tolerances& tolerances) {
  RankComparison ranks(before, after, inputs, tolerances);
  RankDifference result{
      {}, std::move(ranks.collective_sources), ranks.has_resized, ranks.changes.has_loss};
  ranks.changes.MoveInto(result.changes, NamedRanks);
  return result;
}

}  // namespace et
