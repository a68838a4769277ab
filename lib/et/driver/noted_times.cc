#include "et/driver/noted_times.h"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <functional>

#include "et/ops/op_info.h"

namespace et {
namespace {

bool FollowsValues(const RankResult& rank, const std::string& name) {
  const auto rests_on = [&](Assumption kind) {
    return rank.assumptions.contains(kind) && rank.assumptions.at(kind).contains(name);
  };
  return rests_on(Assumption::kLibraryValues) ||
         (rests_on(Assumption::kGeneratedValues) && FindOp(name).work_follows_values);
}

double MillisecondsOf(const std::string& name, int rank, std::span<const RankResult> ranks) {
  const auto own = std::ranges::find(ranks, rank, &RankResult::rank);
  if (own == ranks.end()) return 0;
  const std::vector<OperatorTime> times = OperatorTimes({&*own, 1});
  const auto found = std::ranges::find(times, name, &OperatorTime::name);
  return found != times.end() ? found->total_ms : 0;
}

}  // namespace

std::optional<TimeComparison> CompareWithNotes(std::span<const RankResult> ranks) {
  constexpr std::size_t kShown = 3;
  TimeComparison comparison{.replayed_step_ms = IterationTimes(ranks).p50};
  for (const RankResult& rank : ranks) {
    const std::optional<OriginalTime>& original = rank.times.original;
    if (!original || !original->threads || !original->is_comparable) return std::nullopt;
    comparison.unrecorded_step_ms = std::max(comparison.unrecorded_step_ms, original->step_ms);
  }
  for (const OperatorTime& op : OperatorTimes(ranks)) {
    if (!op.original_ms) continue;
    comparison.replayed_ms += op.total_ms;
    comparison.recorded_ms += *op.original_ms;
    comparison.worst.push_back(op);
  }
  std::ranges::stable_sort(comparison.worst, std::greater(), [](const OperatorTime& op) {
    return std::abs(op.total_ms - op.original_ms.value_or(0));
  });
  if (comparison.worst.size() > kShown) comparison.worst.resize(kShown);
  return comparison;
}

// Times are noisy and machines differ. So the operator must be several times too fast even if all
// its threads helped, and the other operators show how fast this machine is.
Findings FindMissingTime(std::span<const RankResult> ranks,
                         std::span<const RankResult> first_pass) {
  constexpr double kFactor = 3;
  constexpr double kLeastShare = 0.15;
  constexpr double kLeastMs = 1;
  Findings findings;
  for (const RankResult& rank : ranks) {
    const std::optional<TimeComparison> all = CompareWithNotes({&rank, 1});
    if (!all || !rank.times.original) continue;
    const OriginalTime& original = *rank.times.original;
    for (const OperatorTime& op : all->worst) {
      const double job_ms = op.original_ms.value_or(0);
      const double others_ms = all->replayed_ms - op.total_ms;
      const double speed =
          std::max({1.0, static_cast<double>(rank.setup.threads) / original.threads.value_or(1),
                    others_ms >= kLeastMs ? (all->recorded_ms - job_ms) / others_ms : 1});
      const double own_ms = std::max(
          op.total_ms, original.step_ms ? 0 : MillisecondsOf(op.name, rank.rank, first_pass));
      if (!FollowsValues(rank, op.name) || job_ms < kFactor * speed * own_ms ||
          job_ms - op.total_ms < std::max(kLeastMs, kLeastShare * all->recorded_ms)) {
        continue;
      }
      Finding finding{.rule = Rule::kTimeMissing,
                      .place = {.rank = rank.rank},
                      .message = fmt::format("{} took {:.3f} ms for the job's {:.3f}", op.name,
                                             op.total_ms, job_ms),
                      .subject = op.name};
      if (original.slowest_calls.contains(op.name)) {
        finding.source = original.slowest_calls.at(op.name);
      }
      findings.Add(std::move(finding));
    }
  }
  return findings;
}

}  // namespace et
