#include "et/cost/estimate.h"

#include <algorithm>
#include <cmath>
#include <optional>
#include <string_view>
#include <utility>

#include "et/comm/exchanges.h"
#include "et/comm/simulator.h"
#include "et/cost/estimate_error.h"
#include "et/cost/stages.h"
#include "et/job/signatures.h"

namespace et {
namespace {

using NameAndClass = std::pair<std::string_view, std::string_view>;

std::vector<CostShare> Costliest(const std::map<NameAndClass, CostShare>& by_name) {
  constexpr std::size_t kKept = 8;
  std::vector<CostShare> shares;
  for (const auto& [names, share] : by_name) {
    if (names.first.empty()) continue;
    shares.push_back({std::string(names.first), share.calls, share.us, std::string(names.second)});
  }
  std::ranges::stable_sort(shares, std::greater(), &CostShare::us);
  shares.resize(std::min(shares.size(), kKept));
  return shares;
}

// A model that is a Sequential has layers such as "3.mlp". Many that are alike become "*.mlp".
std::vector<std::pair<std::string, std::string>> JoinLayers(
    std::vector<std::pair<std::string, std::string>> modules) {
  constexpr int kFewestLayers = 4;
  const auto starred = [](const auto& module) {
    return std::pair(WithoutNumbers("." + module.first).substr(1), module.second);
  };
  std::map<std::pair<std::string, std::string>, int> counts;
  for (const auto& module : modules) ++counts[starred(module)];
  for (auto& module : modules) {
    if (counts[starred(module)] >= kFewestLayers) module = starred(module);
  }
  return modules;
}

bool IsUnaligned(const Kernel& kernel) {
  return kernel.product == ProductKind::kMatrix && Describe(kernel.dtype).item_size <= 2 &&
         (std::fmod(kernel.inner, 8) != 0 ||
          (kernel.columns > 8 && std::fmod(kernel.columns, 8) != 0));
}

OperatorCosts PriceSchedule(const Schedule& schedule, Pricer pricer) {
  for (const ScheduledStep& step : schedule.steps) {
    if (step.kind != Step::Kind::kOperator) continue;
    for (const Kernel& kernel : schedule.operators[step.subject].kernels) pricer.AddLoad(kernel);
  }
  OperatorCosts costs;
  const auto names = JoinLayers(schedule.modules);
  std::map<NameAndClass, CostShare> operators;
  std::map<NameAndClass, CostShare> modules;
  for (const ScheduledStep& step : schedule.steps) {
    costs.steps.emplace_back();
    if (step.kind != Step::Kind::kOperator) continue;
    const auto& [name, kernels, entry] = schedule.operators[step.subject];
    const Price price = pricer(kernels, step.new_bytes);
    costs.steps.back() = price.ForOneOf(1);
    std::ranges::transform(costs.limited_us, price.device_us, costs.limited_us.begin(),
                           std::plus());
    const double us = price.total_us(pricer.is_gpu);
    costs.total_us += us;
    if (std::ranges::any_of(kernels, IsUnaligned)) costs.unaligned_us += us;
    if (std::ranges::count(kernels, ProductKind::kConvolution, &Kernel::product) > 0) {
      costs.convolutions_us += us;
    }
    for (const Kernel& kernel : kernels) {
      costs.lacks_products |= LacksProduct(kernel, pricer.figures);
    }
    for (CostShare* share : {&operators[{name, ""}], &modules[names[step.module]]}) {
      ++share->calls;
      share->us += us;
    }
  }
  costs.operators = Costliest(operators);
  costs.modules = Costliest(modules);
  return costs;
}

struct ExchangeTime {
  double ready_us = 0;  // When the last of its members launched it.
  double duration_us = 0;
  std::optional<double> end_us;
};

// Simulates each rank's schedule in time. A send does not wait for its receive,
// and a rank that was loaded without its peers waits for no other rank.
class TimedSimulator : public Simulator {
 public:
  TimedSimulator(const Job& job, const JobMatch& match, const Exchanges& exchanges,
                 const Machine& machine, Drawing drawing)
      : Simulator(exchanges, {.ends_alone = job.is_partial ? IsAny : IsSend}),
        job_(job),
        match_(match),
        machine_(machine),
        stages_(FindStages(job, match)),
        times_(exchanges.all().size()),
        free_us_(exchanges.sequences().size()),
        estimate_{.machine = machine,
                  .ranks = std::vector<RankEstimate>(job.ranks.size()),
                  .groups = std::vector<GroupEstimate>(match.groups.size())} {
    for (const auto& calls : match.ranks) {
      timers_.emplace_back(machine, calls.size(), drawing);
    }
  }

  Result<Estimate> MakeEstimate() && {
    PriceOperators();
    if (const Status priced = PriceCalls(); !priced.ok()) return priced.error();
    Run();
    std::vector<double> ends_us;
    for (RankTimer& timer : timers_) ends_us.push_back(timer.Finish());
    estimate_.step_us = std::ranges::max(ends_us);
    for (int rank = 0; rank < std::ssize(timers_); ++rank) Finish(rank, ends_us[rank]);
    return std::move(estimate_);
  }

 private:
  static bool IsAny(CollectiveKind /*kind*/) { return true; }
  static bool IsSend(CollectiveKind kind) { return kind == CollectiveKind::kSend; }

  const Schedule& ScheduleOf(int rank) const { return job_.ranks[rank].work->schedule; }
  const Collective& CallOf(int rank, int call) const { return job().FormOf({rank, call}); }
  ExchangeTime& TimeOf(int rank, int call) { return times_[job().IndexOf({rank, call})]; }

  void PriceOperators() {
    std::map<const Workload*, std::shared_ptr<const OperatorCosts>> priced;
    for (std::size_t rank = 0; rank < timers_.size(); ++rank) {
      const Workload& work = *job_.ranks[rank].work;
      const Pricer pricer{machine_.FiguresFor(job_.world_size == 1), machine_.is_gpu,
                          work.table.is_on_gpu};
      std::shared_ptr<const OperatorCosts>& costs = priced[&work];
      if (!costs) costs = std::make_shared<OperatorCosts>(PriceSchedule(work.schedule, pricer));
      estimate_.ranks[rank].costs = costs;
    }
  }

  Status PriceCalls() {
    std::vector<NodeSpread> spreads;
    for (const Sequence& sequence : job().sequences()) {
      spreads.push_back(PlaceOnNodes(sequence.ranks, machine_.figures));
    }
    for (const Exchange& exchange : job().all()) {
      for (const auto [rank, call] : exchange.calls) {
        const Result<double> us =
            CollectiveUs(CallOf(rank, call).kind,
                         BusBytes(CallOf(rank, call), match_.ranks[rank][call].membership),
                         spreads[exchange.sequence], machine_.figures);
        if (!us.ok()) return us.error();
        TimeOf(rank, call).duration_us = std::max(TimeOf(rank, call).duration_us, *us);
      }
    }
    return Ok();
  }

  void Advance(int rank) override {
    RankTimer& timer = timers_[rank];
    const Schedule& schedule = ScheduleOf(rank);
    while (timer.steps_done() < schedule.steps.size()) {
      const ScheduledStep& step = schedule.steps[timer.steps_done()];
      if (step.kind == Step::Kind::kOperator) {
        timer.Compute(step, schedule.operators[step.subject].name,
                      estimate_.ranks[rank].costs->steps[timer.steps_done()]);
        continue;
      }
      ExchangeTime& time = TimeOf(rank, step.subject);
      const CollectiveKind kind = CallOf(rank, step.subject).kind;
      if (step.kind == Step::Kind::kWait) {
        if (!time.end_us) return;
        const bool joins_stages =
            (stages_.is_pipeline || job_.is_partial) &&
            (IsTransfer(kind) || stages_.is_across[match_.ranks[rank][step.subject].group]);
        timer.Wait(step, {ToString(kind), joins_stages, time.ready_us, *time.end_us});
        continue;
      }
      const double ready_us = timer.Launch(step, ToString(kind), time.duration_us);
      if (!time.end_us && (job_.is_partial || !IsTransfer(kind) || IsSend(kind))) {
        time.ready_us = std::max(time.ready_us, ready_us);
      }
      Start({rank, step.subject});
    }
  }

  // Sets the call's end time. Calls on one group, or of one sender, receiver and tag, run serially.
  void OnEnd(CallRef call) override {
    ExchangeTime& time = TimeOf(call.rank, call.number);
    double& free_us = free_us_[job().all()[job().IndexOf(call)].sequence];
    if (!time.end_us) time.end_us = free_us = std::max(time.ready_us, free_us) + time.duration_us;
  }

  // Called when every rank is blocked. The real job may have gone on, as a collective's root need
  // not wait for all members. So end the call that the first unfinished rank is waiting for.
  bool BreakStandstill() override {
    for (int rank = 0; rank < std::ssize(timers_); ++rank) {
      const std::vector<ScheduledStep>& steps = ScheduleOf(rank).steps;
      if (timers_[rank].steps_done() == steps.size()) continue;
      EndStartedCalls(job().IndexOf({rank, steps[timers_[rank].steps_done()].subject}));
      return true;
    }
    return false;
  }

  void Finish(int rank, double end_us) {
    RankTimer& timer = timers_[rank];
    TimeSpent& own = timer.times;
    bool is_pipeline_stage = false;
    for (int call = 0; call < std::ssize(match_.ranks[rank]); ++call) {
      const ExchangeTime& time = TimeOf(rank, call);
      const Assignment& assignment = match_.ranks[rank][call];
      const double hidden_us = std::max(time.duration_us - timer.ExposedUs(call), 0.0);
      const double members = job_.is_partial ? 1 : assignment.membership.group_size;
      own.hidden_us += hidden_us;
      estimate_.groups[assignment.group].exposed_us += timer.ExposedUs(call) / members;
      estimate_.groups[assignment.group].hidden_us += hidden_us / members;
      is_pipeline_stage = is_pipeline_stage || IsTransfer(CallOf(rank, call).kind);
      timer.Draw(Span::Kind::kCollective, ToString(CallOf(rank, call).kind),
                 time.end_us.value_or(0) - time.duration_us, time.duration_us);
      timer.KeepCallEnd(time.end_us.value_or(0));
    }
    own.step_us = estimate_.step_us;
    (is_pipeline_stage ? own.bubble_us : own.late_us) += own.step_us - end_us;
    own.timeline = Coarsen(std::move(own.timeline));
    static_cast<TimeSpent&>(estimate_.ranks[rank]) = std::move(own);
  }

  const Job& job_;
  const JobMatch& match_;
  const Machine& machine_;
  const Stages stages_;
  std::vector<RankTimer> timers_;
  std::vector<ExchangeTime> times_;  // One for each collective or send/receive pair.
  std::vector<double> free_us_;      // When each sequence's latest call ends.
  Estimate estimate_;
};

}  // namespace

Result<Estimate> EstimateJob(const Job& job, const std::optional<Machine>& machine,
                             Drawing drawing) {
  if (!job.match) return TraceError("the ranks do not agree, so the job has no estimate");
  const std::vector<CallLog> logs = job.Comms();
  Machine chosen = machine ? *machine : OwnMachine(job.ranks.front().gpu, job.is_for_gpus);
  // Chakra's nodes are read as float32, but jobs that people simulate train in 16 bits.
  if (job.ranks.front().is_chakra && chosen.is_gpu) {
    chosen.figures.float32_tflops =
        std::max(chosen.figures.float32_tflops, chosen.figures.bfloat16_tflops);
  }
  Result<Estimate> estimate =
      TimedSimulator(job, *job.match, Exchanges(logs, *job.match), chosen, drawing).MakeEstimate();
  if (!estimate.ok()) return estimate;
  estimate->is_machine_given = machine.has_value();
  JudgeError(job, *estimate);
  return estimate;
}

}  // namespace et
