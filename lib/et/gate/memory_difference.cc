#include <fmt/format.h>

#include <algorithm>
#include <ranges>
#include <set>

#include "et/base/text.h"
#include "et/gate/difference.h"

namespace et {
namespace {

using enum Change::Effect;

bool MayFollowBatch(const MemoryHolder& holder) {
  return holder.kind == MemoryKind::kActivations || holder.kind == MemoryKind::kTemporaries;
}

std::vector<MemoryHolder> AtOldSizes(std::vector<MemoryHolder> holders, const Resized* resized) {
  for (MemoryHolder& holder : holders) {
    if (resized != nullptr && MayFollowBatch(holder)) {
      holder.bytes_each = resized->Bytes(holder.bytes_each);
    }
  }
  return holders;
}

// It leaves out what is left of the previous batch, whose size neither recording tells.
std::int64_t PeakAtOldSizes(const JobMemory& memory, const Resized& resized) {
  double bytes = 0;
  double peak = 0;
  for (const auto& [change, follows] : memory.events) {
    if (follows == MemoryEvent::Follows::kEarlierBatch) continue;
    const std::int64_t size = follows == MemoryEvent::Follows::kBatch
                                  ? resized.Bytes(std::abs(change))
                                  : std::abs(change);
    bytes += static_cast<double>(change < 0 ? -size : size);
    peak = std::max(peak, bytes);
  }
  return static_cast<std::int64_t>(std::min(peak, 1e18));
}

// Returns `now` without the tensors that `old` has too, in the order made.
std::vector<MemoryHolder> NewHolders(std::span<const MemoryHolder> old,
                                     std::vector<MemoryHolder> now) {
  std::map<std::tuple<MemoryKind, std::string, std::int64_t>, std::int64_t> known;
  for (const MemoryHolder& holder : old) {
    known[{holder.kind, holder.maker, holder.bytes_each}] = holder.tensors;
  }
  for (MemoryHolder& holder : now) {
    std::int64_t& left = known[{holder.kind, holder.maker, holder.bytes_each}];
    const std::int64_t same = std::min(left, holder.tensors);
    left -= same;
    holder.tensors -= same;
  }
  std::erase_if(now, [](const MemoryHolder& holder) { return holder.tensors == 0; });
  return now;
}

std::optional<SourceLocation> SourceOf(const MemoryHolder& holder) {
  return holder.source == SourceLocation() ? std::nullopt : std::optional(holder.source);
}

std::string AdviceOn(MemoryKind kind) {
  switch (kind) {
    case MemoryKind::kActivations:
      return "Detach the tensors that you keep, and check that activation checkpointing still "
             "applies.";
    case MemoryKind::kGatheredShards:
      return "Check reshard_after_forward, prefetching, and how the model is split into FSDP "
             "units.";
    case MemoryKind::kGradients:
      return "Check that zero_grad() sets gradients to None, and that they are still sharded.";
    case MemoryKind::kTemporaries:
      return "Delete large tensors as soon as they are used, or compute them in chunks.";
    default:
      return "Check the size and dtype of the model, and what else the job keeps from step to "
             "step.";
  }
}

void ExplainPeak(const JobMemory& old, const std::vector<MemoryHolder>& holders, Figure& figure) {
  const auto was = JobMemory{.holders = old.holders}.BytesByKind();
  const auto is = JobMemory{.holders = holders}.BytesByKind();
  // A graph that is kept holds as many gradients of its inputs as activations. The latter are the
  // cause.
  const auto gain = [&](std::size_t kind) {
    const bool is_activations = static_cast<MemoryKind>(kind) == MemoryKind::kActivations;
    return static_cast<double>(is.at(kind) - was.at(kind)) * (is_activations ? 1.25 : 1);
  };
  const std::size_t grown = std::ranges::max(std::views::iota(std::size_t{0}, is.size()), {}, gain);
  std::vector<MemoryHolder> added = NewHolders(old.holders, holders);
  // What is older than the step has no line. The line of another kind may have made it in an
  // earlier step, unless it is the model's or the optimizer's.
  const auto kind = static_cast<MemoryKind>(grown);
  if (kind == MemoryKind::kWeights || kind == MemoryKind::kOptimizerState ||
      std::ranges::any_of(added, [&](const MemoryHolder& each) {
        return static_cast<std::size_t>(each.kind) == grown && SourceOf(each);
      })) {
    std::erase_if(added, [&](const MemoryHolder& each) {
      return static_cast<std::size_t>(each.kind) != grown;
    });
  }
  for (const MemoryHolder& holder : LargestHolders(added)) {
    if (!figure.source) figure.source = SourceOf(holder);
  }
  figure.cause = fmt::format("the peak holds {} of {}, was {}", FormatBytes(is.at(grown)),
                             kMemoryKindNames.at(grown), FormatBytes(was.at(grown)));
  figure.advice = OrAccept(AdviceOn(kind));
}

Figure ComparePeaks(const JobMemory& old, const JobMemory& now, const Resized* resized,
                    double tolerance) {
  Figure figure{"peak memory", TotalBytes(old.holders), TotalBytes(now.holders), tolerance,
                FormatBytes};
  if (resized != nullptr && !now.events.empty()) {
    // The scaled peak errs on the low side, so only its growth means something.
    figure.after = PeakAtOldSizes(now, *resized);
    if (Growth(static_cast<double>(figure.before), static_cast<double>(figure.after)) <=
        tolerance / 5) {
      return {};
    }
  }
  figure.weight = 0.5;
  figure.may_follow_data = resized != nullptr && now.events.empty();
  ExplainPeak(old, AtOldSizes(now.holders, resized), figure);
  return figure;
}

Figure CompareLeaks(const JobMemory& old, const JobMemory& now, const Resized* resized) {
  // A history of losses or predictions is meant to grow, and is far too small to matter.
  constexpr std::int64_t kHarmlessBytes = 16 << 10;
  const std::vector<MemoryHolder> leaks = AtOldSizes(now.leaks, resized);
  Figure figure{"memory that each step keeps", TotalBytes(old.leaks), TotalBytes(leaks), 50,
                FormatBytes};
  if (std::abs(figure.after - figure.before) <=
      std::min(kHarmlessBytes, TotalBytes(now.holders) / 100)) {
    return {};
  }
  const std::vector<MemoryHolder> added = NewHolders(old.leaks, leaks);
  if (added.empty()) return figure;
  figure.source = SourceOf(std::ranges::max(added, {}, &MemoryHolder::bytes));
  if (now.keeper && 2 * TotalBytes(added) > figure.after) figure.source = now.keeper;
  figure.cause = fmt::format("every step keeps {} that is never freed", FormatBytes(figure.after));
  figure.advice = OrAccept(
      "Clear the list that grows, or keep less in it: a tensor holds its graph until you detach() "
      "it, and a slice holds its whole base until you clone() it.");
  figure.weight = Change::kLeading;
  return figure;
}

std::string NumberText(std::int64_t number) { return fmt::to_string(fmt::group_digits(number)); }

// A model that has shrunk updates fewer parameters too, but it leaves no more of them idle.
Figure CompareUpdates(const JobMemory& old, const JobMemory& now) {
  if (now.updated_elements >= old.updated_elements || now.idle_elements() <= old.idle_elements()) {
    return {};
  }
  std::multiset<std::int64_t> known;
  for (const IdleParameter& parameter : old.idle_parameters) known.insert(parameter.elements);
  std::vector<IdleParameter> added = now.idle_parameters;
  std::erase_if(added, [&](const IdleParameter& parameter) {
    const auto same = known.find(parameter.elements);
    return same != known.end() && (known.erase(same), true);
  });
  const std::string name =
      added.empty() ? "" : std::ranges::max(added, {}, &IdleParameter::elements).name;
  return {.what = "updated parameters",
          .before = old.updated_elements,
          .after = now.updated_elements,
          .format = NumberText,
          .weight = Change::kLeading,
          .cause = name.empty()
                       ? "the step updates fewer parameters"
                       : fmt::format(
                             "the step no longer updates `{}`{}", name,
                             added.size() > 1 ? fmt::format(" and {} more", added.size() - 1) : ""),
          .advice = OrAccept(
              "Check that these parameters require gradients, get them, and are in the optimizer."),
          .is_loss = true};
}

}  // namespace

std::vector<Figure> CompareMemory(const JobMemory& old, const JobMemory& now,
                                  const Resized* resized, const WorkDifference& work,
                                  double tolerance) {
  std::vector<Figure> figures = {ComparePeaks(old, now, resized, tolerance),
                                 CompareLeaks(old, now, resized)};
  figures.front().may_follow_data |= work.data_differs;
  // An expert that got no tokens gets no update.
  if (!work.routing_differs) figures.push_back(CompareUpdates(old, now));
  return figures;
}

}  // namespace et
