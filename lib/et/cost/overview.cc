#include "et/cost/overview.h"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <functional>
#include <map>
#include <string_view>
#include <tuple>
#include <utility>

#include "et/base/text.h"
#include "et/cost/stages.h"
#include "et/job/signatures.h"

namespace et {
namespace {

struct GroupUse {
  std::map<Purpose, std::int64_t> purposes;  // Call counts, summed over all members.
  std::map<int, Counts> calls;               // By member.
  std::map<int, std::int64_t> bytes;
};

std::vector<GroupUse> FindGroupUses(const Job& job, const JobMatch& match) {
  std::vector<GroupUse> uses(match.groups.size());
  for (std::size_t index = 0; index < job.ranks.size(); ++index) {
    const CallLog& comms = job.ranks[index].comms;
    for (std::size_t number = 0; number < match.ranks[index].size(); ++number) {
      const Assignment& assignment = match.ranks[index][number];
      const Collective& call = comms.collectives.FormOf(number);
      GroupUse& use = uses[assignment.group];
      ++use.purposes[job.ranks[index].work->purposes[number]];
      // Count calls for only two members. In a pipeline those are an end stage and a middle stage.
      if (use.calls.size() == 2 && !use.calls.contains(comms.rank)) continue;
      ++use.calls[comms.rank][std::string(ToString(call.kind))];
      use.bytes[comms.rank] =
          SaturatingAdd(use.bytes[comms.rank], MessageBytes(call, assignment.membership));
    }
  }
  return uses;
}

std::string_view PurposeText(Purpose purpose, bool is_pipeline) {
  constexpr auto kTexts = std::to_array<std::string_view>(
      {"", "tensor parallel", "context parallel", "expert parallel", "all-to-all", "point-to-point",
       "sharded data parallel", "data parallel"});
  if (purpose == Purpose::kTransfer && is_pipeline) return "pipeline parallel";
  return kTexts.at(static_cast<std::size_t>(purpose));
}

// Returns the kinds of parallelism that a group serves. Ignores the incidental all-reduces of
// sharded, tensor-parallel and pipeline jobs, such as those for gradient norms and tied weights.
std::vector<Purpose> PurposesOf(const GroupUse& use) {
  const auto calls = [&](Purpose purpose) {
    return use.purposes.contains(purpose) ? use.purposes.at(purpose) : 0;
  };
  std::vector<Purpose> purposes;
  for (const auto& [purpose, own] : use.purposes) {
    const bool is_in_sharding =
        calls(Purpose::kShardedData) > 0 &&
        (purpose == Purpose::kTensor || purpose == Purpose::kReplicatedData);
    const bool is_lesser = purpose == Purpose::kReplicatedData &&
                           own < calls(Purpose::kTensor) + calls(Purpose::kTransfer);
    // A contrastive loss gathers the replicas' features.
    const bool is_among_replicas =
        purpose == Purpose::kTensor &&
        calls(Purpose::kReplicatedData) >= own + calls(Purpose::kTransfer);
    if (purpose != Purpose::kOther && !is_in_sharding && !is_lesser && !is_among_replicas) {
      purposes.push_back(purpose);
    }
  }
  return purposes;
}

std::string WorkloadText(const Job& job) {
  const auto any = [&](bool Workload::* fact) {
    return std::ranges::any_of(job.ranks,
                               [&](const RankDigest& rank) { return (*rank.work).*fact; });
  };
  if (any(&Workload::has_optimizer)) return "training";
  return any(&Workload::has_backward) ? "forward and backward" : "forward only";
}

void DescribeGroups(const Job& job, const JobMatch& match, const Estimate& estimate,
                    Overview& overview) {
  const std::vector<GroupUse> uses = FindGroupUses(job, match);
  const Stages stages = FindStages(job, match);
  std::map<Purpose, int> sizes;
  std::map<std::tuple<std::size_t, std::string, Counts>, std::size_t> positions;
  for (std::size_t group = 0; group < uses.size(); ++group) {
    const std::vector<int>& members = match.groups[group].members;
    const GroupUse& use = uses[group];
    if (use.calls.empty() || members.size() < 2) continue;
    std::vector<std::string_view> words;
    for (const Purpose purpose : PurposesOf(use)) {
      const int size = purpose == Purpose::kTransfer && !job.is_partial
                           ? stages.count
                           : static_cast<int>(members.size());
      sizes[purpose] = std::max(sizes[purpose], size);
      words.push_back(PurposeText(purpose, stages.is_pipeline || job.is_partial));
    }
    const int busiest =
        std::ranges::max_element(use.bytes, {}, [](const auto& own) { return own.second; })->first;
    LikeGroups own{members,
                   0,
                   fmt::to_string(fmt::join(words, ", ")),
                   use.calls.at(busiest),
                   use.bytes.at(busiest),
                   estimate.groups[group]};
    const auto [position, is_new] =
        positions.try_emplace({members.size(), own.purpose, own.calls}, overview.groups.size());
    if (is_new) overview.groups.push_back(std::move(own));
    ++overview.groups[position->second].count;
  }
  std::ranges::stable_sort(overview.groups, std::greater(), [](const LikeGroups& groups) {
    return groups.estimate.exposed_us + groups.estimate.hidden_us;
  });
  std::vector<std::string> parts;
  for (const auto& [purpose, size] : sizes) {
    const bool has_stages = purpose == Purpose::kTransfer && stages.is_pipeline;
    parts.push_back(fmt::format("{} over {}",
                                PurposeText(purpose, stages.is_pipeline || job.is_partial),
                                Counted(size, has_stages ? "stage" : "rank")));
  }
  if (parts.empty()) {
    parts.push_back(job.world_size == 1
                        ? "one rank"
                        : fmt::format("{} ranks in no known layout", job.world_size));
  }
  // Chakra files do not mark the backward pass or the optimizer.
  if (!job.ranks.front().is_chakra) parts.push_back(WorkloadText(job));
  overview.layout = fmt::format("{}", fmt::join(parts, ", "));
}

void DescribeRanks(const Job& job, const Estimate& estimate, Overview& overview) {
  std::map<std::array<std::int64_t, 5>, std::size_t> positions;
  std::vector<std::int64_t> peaks;
  for (std::size_t index = 0; index < job.ranks.size(); ++index) {
    const RankDigest& rank = job.ranks[index];
    // The middle stages of a pipeline do the same work, but keep different numbers of
    // micro-batches.
    const auto is_like = [&](std::int64_t peak) {
      const std::int64_t own = rank.work->memory.peak_bytes();
      return std::abs(own - peak) <= peak / 100;
    };
    const auto like = std::ranges::find_if(peaks, is_like);
    const std::int64_t peak =
        like != peaks.end() ? *like : peaks.emplace_back(rank.work->memory.peak_bytes());
    const bool is_slow = overview.straggler && overview.straggler->rank == rank.comms.rank;
    const auto [position, is_new] =
        positions.try_emplace({std::ssize(rank.work->schedule.steps), rank.cost.flops,
                               rank.account.collectives.total(), peak, is_slow ? 1 : 0},
                              overview.ranks.size());
    if (is_new) {
      overview.ranks.push_back({{}, index, rank.cost, {}, estimate.ranks[index], {}, rank.times});
    }
    LikeRanks& same_work = overview.ranks[position->second];
    same_work.ranks.push_back(rank.comms.rank);
    same_work.cost.peak_bytes = std::max(same_work.cost.peak_bytes, rank.cost.peak_bytes);
    same_work.cost.recycled_peak_bytes =
        std::max(same_work.cost.recycled_peak_bytes, rank.cost.recycled_peak_bytes);
    if (is_new || rank.work->memory.peak_bytes() > same_work.memory.peak_bytes()) {
      same_work.memory = rank.work->memory;
      same_work.memory.events = {};
      same_work.memory_curve = rank.memory_curve;
    }
    const GpuPeak own = FindGpuPeak(job, index).value_or(GpuPeak());
    if (own.allocated_bytes > same_work.gpu_peak.allocated_bytes) same_work.gpu_peak = own;
    for (const auto& [name, calls] : rank.work->stood_in) {
      overview.stood_in[name] += calls;
      const auto call = rank.work->operators.lower_bound(name + "(");
      if (call != rank.work->operators.end() && NameInSignature(call->first) == name) {
        overview.stood_in_tensors.try_emplace(name, call->first);
      }
    }
  }
}

void FindLimit(const Estimate& estimate, Overview& overview) {
  std::map<std::string_view, double> parts;
  for (const RankEstimate& rank : estimate.ranks) {
    for (std::size_t limit = 0; limit < kLimitNames.size(); ++limit) {
      parts[kLimitNames.at(limit)] += rank.costs->limited_us.at(limit);
    }
    parts[rank.on_host_us > rank.host_us ? "work on CPU tensors"
                                         : "the overhead of calling operators"] += rank.launch_us;
    parts["exposed communication"] += rank.exposed_us;
    parts["pipeline bubbles"] += rank.bubble_us;
    parts["waiting for slower ranks"] += rank.late_us;
  }
  const auto& [name, us] =
      *std::ranges::max_element(parts, {}, [](const auto& part) { return part.second; });
  if (us <= 0) return;
  overview.limit = name;
  overview.limit_share = us / static_cast<double>(estimate.ranks.size()) / estimate.step_us;
}

double CountSteps(const Job& job) {
  const RankDigest& rank = job.ranks.front();
  return rank.profiler_step ? 1 : std::max(static_cast<double>(rank.profiler_steps.size()), 1.0);
}

// Turns the times of all recorded steps into those of their mean.
void DivideTimes(double steps, Overview& overview) {
  std::vector<double*> times = {&overview.step_us};
  if (auto& range = overview.range_us) times.insert(times.end(), {&range->first, &range->second});
  if (auto& real = overview.recorded) {
    times.insert(times.end(), {&real->step_us, &real->hidden_us});
    if (real->communication_us) times.push_back(&*real->communication_us);
  }
  for (LikeRanks& like : overview.ranks) {
    RankEstimate& own = like.estimate;
    times.insert(times.end(), {&own.step_us, &own.compute_us, &own.launch_us, &own.exposed_us,
                               &own.bubble_us, &own.late_us, &own.hidden_us});
  }
  for (LikeGroups& like : overview.groups) {
    times.insert(times.end(), {&like.estimate.exposed_us, &like.estimate.hidden_us});
  }
  for (double* const us : times) *us /= steps;
}

void FindRates(const Job& job, const Estimate& estimate, std::optional<std::int64_t> tokens,
               Overview& overview) {
  if (estimate.step_us <= 0) return;
  if (tokens) {
    overview.tokens_per_s =
        static_cast<double>(*tokens) * CountSteps(job) / job.world_size / estimate.step_us * 1e6;
  }
  double flops = 0;
  for (const RankDigest& rank : job.ranks) flops += rank.work->table.model_flops;
  flops /= static_cast<double>(job.ranks.size());
  overview.model_flops = flops * job.world_size / CountSteps(job);
  if (const double tflops = estimate.machine.figures.bfloat16_tflops; tflops > 0) {
    overview.mfu = flops / estimate.step_us / 1e6 / tflops;
  }
}

// A dry run knows its GPU's memory. A real recording has run, on a GPU that may be another.
std::optional<Machine> MachineToFit(const Job& job, const Estimate& estimate) {
  const bool is_its_own =
      job.gpu_memory.empty() && job.ranks.front().gpu == estimate.machine.gpu_name;
  return estimate.is_machine_given || is_its_own ? std::optional(estimate.machine) : std::nullopt;
}

std::optional<RecordedStep> AverageRecordedStep(const Job& job) {
  std::optional<RecordedStep> average;
  double count = 0;
  const auto add_to_mean = [&](double& mean, double value) { mean += (value - mean) / count; };
  for (const RankDigest& rank : job.ranks) {
    const std::optional<RecordedStep>& own = rank.recorded_step;
    if (!own || (average && own->source != average->source)) continue;
    if (!average) average = own;
    ++count;
    add_to_mean(average->step_us, own->step_us);
    add_to_mean(average->hidden_us, own->hidden_us);
    if (average->communication_us) {
      add_to_mean(*average->communication_us, own->communication_us.value_or(0));
    }
  }
  return average;
}

}  // namespace

Assumptions StaticAssumptions(const Job& job) {
  Assumptions assumptions;
  for (std::size_t i = 0; (job.match || job.has_untraced_ranks) && i < job.ranks.size(); ++i) {
    AddAssumptions(job.ranks[i].assumptions, assumptions);
    for (std::size_t call = 0; job.match && call < job.match->ranks[i].size(); ++call) {
      if (job.match->ranks[i][call].source != Source::kAmbiguous) continue;
      ++assumptions[Assumption::kGroup]
                   [std::string(ToString(job.ranks[i].comms.collectives.FormOf(call).kind))];
    }
  }
  return assumptions;
}

Overview MakeOverview(const Job& job, const Estimate& estimate,
                      std::optional<std::int64_t> tokens) {
  Overview overview{.machine = estimate.machine.name,
                    .is_machine_given = estimate.is_machine_given,
                    .step_us = estimate.step_us,
                    .range_us = estimate.range_us,
                    .warnings = estimate.warnings,
                    .recorded = AverageRecordedStep(job),
                    .straggler = FindStraggler(job),
                    .fit = JudgeFit(job, MachineToFit(job, estimate)),
                    .assumptions = StaticAssumptions(job)};
  for (const Finding& finding : job.findings) {
    if (finding.rule == Rule::kRanksLeftOut) overview.ranks_left_out = finding.message;
  }
  if (job.match) DescribeGroups(job, *job.match, estimate, overview);
  DescribeRanks(job, estimate, overview);
  FindLimit(estimate, overview);
  FindRates(job, estimate, tokens, overview);
  DivideTimes(CountSteps(job), overview);
  return overview;
}

}  // namespace et
