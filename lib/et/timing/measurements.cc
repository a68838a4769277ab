#include "et/timing/measurements.h"

#include <algorithm>
#include <cmath>
#include <map>
#include <numeric>
#include <tuple>

#include "et/trace/kineto.h"

namespace et {
namespace {

double GigabytesPerSecond(double bytes, double microseconds) {
  return microseconds > 0 ? bytes / microseconds / 1000 : 0;
}

}  // namespace

Distribution Distribute(std::vector<double> samples) {
  if (samples.empty()) return {};
  std::ranges::sort(samples);
  const auto count = static_cast<double>(samples.size());
  const auto percentile = [&](double share) {
    const double place = share * (count - 1);
    const auto below = static_cast<std::size_t>(place);
    return std::lerp(samples[below], samples[std::min(below + 1, samples.size() - 1)],
                     place - static_cast<double>(below));
  };
  const double total = std::reduce(samples.begin(), samples.end());
  double squares = 0;
  for (const double sample : samples) squares += std::pow(sample - (total / count), 2);
  return {.count = std::ssize(samples),
          .total = total,
          .mean = total / count,
          .deviation = std::sqrt(squares / std::max(count - 1, 1.0)),
          .min = samples.front(),
          .p01 = percentile(0.01),
          .p50 = percentile(0.5),
          .p90 = percentile(0.9),
          .p95 = percentile(0.95),
          .p99 = percentile(0.99),
          .max = samples.back()};
}

Distribution IterationTimes(std::span<const RankResult> ranks) {
  std::vector<double> slowest;
  for (const RankResult& rank : ranks) {
    slowest.resize(std::max(slowest.size(), rank.times.iteration_ms.size()));
    for (std::size_t i = 0; i < rank.times.iteration_ms.size(); ++i) {
      slowest[i] = std::max(slowest[i], rank.times.iteration_ms[i]);
    }
  }
  return Distribute(std::move(slowest));
}

Breakdown BreakDown(const Timeline& timeline) {
  Breakdown breakdown;
  std::vector<std::pair<double, double>> flights;
  for (const Span& span : timeline) {
    if (span.kind == Span::Kind::kCollective) {
      flights.emplace_back(span.start_us, span.start_us + span.duration_us);
    } else {
      (span.kind == Span::Kind::kOperator ? breakdown.compute_ms : breakdown.exposed_ms) +=
          span.duration_us / 1000;
    }
  }
  breakdown.communication_ms = CoveredTime(std::move(flights)) / 1000;
  return breakdown;
}

std::vector<OperatorTime> OperatorTimes(std::span<const RankResult> ranks) {
  const double share = 1 / static_cast<double>(ranks.size());
  std::map<std::string_view, OperatorTime> by_name;
  for (const RankResult& rank : ranks) {
    for (const Span& span : rank.times.timeline) {
      if (span.kind != Span::Kind::kOperator) continue;
      OperatorTime& time = by_name.try_emplace(span.name, span.name, 0, 0, 0).first->second;
      time.calls += share;
      time.total_ms += share * span.duration_us / 1000;
      if (time.original_ms && span.original_us) {
        *time.original_ms += share * *span.original_us / 1000;
      } else {
        time.original_ms.reset();
      }
    }
  }
  std::vector<OperatorTime> times;
  for (auto& [name, time] : by_name) times.push_back(std::move(time));
  std::ranges::stable_sort(times, std::greater(), &OperatorTime::total_ms);
  return times;
}

std::vector<SkewedOperator> FindSkewedOperators(std::span<const RankResult> ranks) {
  constexpr double kFactor = 3;
  constexpr double kLeastShare = 0.1;
  constexpr double kLeastMs = 0.5;  // Recording alone slows tiny operators by more than kFactor.
  const auto is_comparable = [](const RankResult& rank) {
    return rank.times.original && rank.times.original->is_comparable;
  };
  if (std::ranges::none_of(ranks, is_comparable)) return {};
  std::vector<OperatorTime> times = OperatorTimes(ranks);
  std::erase_if(times, [](const OperatorTime& time) { return !time.original_ms; });
  double total_ms = 0;
  double original_ms = 0;
  for (const OperatorTime& time : times) {
    total_ms += time.total_ms;
    original_ms += time.original_ms.value_or(0);
  }
  std::vector<SkewedOperator> skewed;
  for (const OperatorTime& time : times) {
    const double job_ms = time.original_ms.value_or(0);
    const double share = time.total_ms / total_ms;
    const double original_share = job_ms / original_ms;
    const auto [less, more] = std::minmax(share, original_share);
    // Odds are compared, not shares, because the share of an operator that takes nearly all the
    // time barely changes with its speed.
    const bool is_far = more >= kLeastShare && more * (1 - less) >= kFactor * less * (1 - more);
    const auto [shorter_ms, longer_ms] = std::minmax(time.total_ms, job_ms);
    if (is_far && longer_ms >= 2 * shorter_ms && longer_ms - shorter_ms >= kLeastMs) {
      skewed.push_back({time.name, time.calls, time.total_ms, job_ms});
    }
  }
  return skewed;
}

std::vector<CollectiveTime> CollectiveTimes(std::span<const RankResult> ranks) {
  struct Samples {
    const std::vector<int>* group = nullptr;
    std::vector<double> latency_us;
    std::vector<double> bus_gb_per_s;
  };
  std::map<std::tuple<CollectiveKind, DType, std::int64_t, int>, Samples> rows;
  for (const RankResult& rank : ranks) {
    for (const ReplayedCall& call : rank.times.calls) {
      const Collective& collective = call.collective;
      Samples& samples = rows[{collective.kind, collective.dtype,
                               MessageBytes(collective, call.membership), call.group}];
      samples.group = &rank.times.groups.at(call.group);
      const double bus_bytes = BusBytes(collective, call.membership);
      for (const CallTime& time : call.times) {
        samples.latency_us.push_back(time.latency_us);
        samples.bus_gb_per_s.push_back(GigabytesPerSecond(bus_bytes, time.latency_us));
      }
    }
  }
  std::vector<CollectiveTime> times;
  for (auto& [key, samples] : rows) {
    const auto [kind, dtype, bytes, group] = key;
    const Distribution latency = Distribute(std::move(samples.latency_us));
    times.push_back({kind, dtype, bytes, *samples.group, latency,
                     GigabytesPerSecond(static_cast<double>(bytes), latency.p50),
                     Distribute(std::move(samples.bus_gb_per_s))});
  }
  std::ranges::stable_sort(times, std::greater(),
                           [](const CollectiveTime& time) { return time.latency_us.total; });
  return times;
}

std::vector<double> BatchLatenciesMs(const RankResult& rank, int size) {
  std::vector<double> latencies;
  const std::span<const ReplayedCall> calls = rank.times.calls;
  for (std::size_t pass = 0; pass < rank.times.iteration_ms.size(); ++pass) {
    for (std::size_t first = 0; first + size <= calls.size(); first += size) {
      double end = 0;
      for (const ReplayedCall& call : calls.subspan(first, size)) {
        end = std::max<double>(end, call.times[pass].waited_us);
      }
      latencies.push_back((end - calls[first].times[pass].launch_us) / 1000);
    }
  }
  return latencies;
}

double OperatorCoverage(std::span<const RankResult> ranks) {
  std::int64_t replayed = 0;
  std::int64_t total = 0;
  for (const RankResult& rank : ranks) {
    replayed += rank.account.operators.replayed();
    total += rank.account.operators.total();
  }
  return total > 0 ? static_cast<double>(replayed) / static_cast<double>(total) : 1;
}

}  // namespace et
