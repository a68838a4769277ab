// The executor against plain C++ loops. The two take turns, and `ratio` is the median of the turns.

#include <ATen/ops/add.h>
#include <ATen/ops/mul.h>
#include <ATen/ops/neg.h>
#include <ATen/ops/relu.h>
#include <ATen/ops/zeros.h>
#include <benchmark/benchmark.h>
#include <torch/csrc/distributed/c10d/Backend.hpp>

#include "et/backend/gloo_backend.h"
#include "et/backend/gloo_group.h"
#include "et/builder/build_program.h"
#include "et/replay/executor.h"
#include "et/replay/operators.h"
#include "et/replay/prep_comms.h"
#include "et/testing/backend_contract.h"
#include "et/testing/trace_builder.h"
#include "et/timing/measurements.h"

namespace et {
namespace {

template <typename Action>
double Milliseconds(const Action& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double, std::milli>(std::chrono::steady_clock::now() - start)
      .count();
}

struct Turns {
  template <typename Loop>
  void Take(Executor& executor, const Loop& loop) {
    const bool loop_goes_first = ratios.size() % 2 == 0;
    if (loop_goes_first) loop_ms.push_back(Milliseconds(loop));
    if (!executor.RunPass()) throw std::runtime_error("the replay failed");
    replay_ms.push_back(executor.times().Milliseconds());
    if (!loop_goes_first) loop_ms.push_back(Milliseconds(loop));
    ratios.push_back(replay_ms.back() / loop_ms.back());
  }

  void Report(benchmark::State& state) const {
    state.counters = {{"ratio", Distribute(ratios).p50},
                      {"replay_ms", Distribute(replay_ms).p50},
                      {"loop_ms", Distribute(loop_ms).p50}};
  }

  std::vector<double> replay_ms;
  std::vector<double> loop_ms;
  std::vector<double> ratios;
};

Plan PlanOf(const TraceBuilder& builder, const Device& device, Mode mode) {
  TorchCatalog catalog(device);
  return *BuildPlan(BuildProgram({builder.Build()}), {.mode = mode}, catalog);
}

void TinyOperators(benchmark::State& state) {
  constexpr int kLinks = 5000 / 4;
  TraceBuilder builder;
  const TestTensor other = builder.Tensor({4});
  TestTensor last = builder.Tensor({4});
  const auto record = [&](std::string_view schema, Args arguments) {
    arguments.insert(arguments.begin(), last);
    builder.Op(schema, arguments, {last = builder.Tensor({4})});
  };
  for (int link = 0; link < kLinks; ++link) {
    record("aten::add.Tensor(Tensor self, Tensor other, *, Scalar alpha=1) -> Tensor", {other, 1});
    record("aten::mul.Tensor(Tensor self, Tensor other) -> Tensor", {other});
    record("aten::relu(Tensor self) -> Tensor", {});
    record("aten::neg(Tensor self) -> Tensor", {});
  }
  CpuDevice device;
  Progress progress;
  const Plan plan = PlanOf(builder, device, Mode::kCompute);
  Executor executor(plan, {device, progress});
  const at::Tensor zeros = at::zeros({4});
  Turns turns;
  while (state.KeepRunning()) {
    executor.Prepare();
    turns.Take(executor, [&] {
      at::Tensor x = zeros;
      for (int link = 0; link < kLinks; ++link) {
        x = at::neg(at::relu(at::mul(at::add(x, zeros), zeros)));
      }
    });
  }
  turns.Report(state);
}
BENCHMARK(TinyOperators)->Iterations(200);

void AllReduces(benchmark::State& state) {
  constexpr int kCalls = 10;
  const std::int64_t elements = state.range(0) / 4;
  TraceBuilder builder;
  builder.GroupTable({{.name = "0", .size = 2}});
  const TestTensor buffer = builder.Tensor({elements});
  for (int call = 0; call < kCalls; ++call) builder.Gloo({.inputs = {buffer}});
  const Plan plan = PlanOf(builder, CpuDevice(), Mode::kComm);
  std::vector<CallLog> ranks(2, plan.comms.Pack());
  ranks[1].rank = 1;
  const JobMatch match = MatchJob(ranks);

  const auto run_rank = [&](Rendezvous& rendezvous) {
    const int rank = rendezvous.identity().rank;
    const PreparedComms comms = PrepComms(plan.comms.collectives, match, rank);
    const std::unique_ptr<CommBackend> backend = MakeGlooBackend(rendezvous);
    if (!backend->CreateGroups(comms.groups).ok()) throw std::runtime_error("no group");
    const C10dGroup plain = MakeGlooGroupFactory(rendezvous)(/*number=*/1000, {{0, 1}}, rank);
    std::vector<at::Tensor> tensors = {at::zeros({elements})};
    CpuDevice device;
    Progress progress;
    Executor executor(plan, {device, progress, backend.get(), comms.calls});
    Turns turns;
    for (int turn = 0; turn < (state.range(0) > (1 << 20) ? 30 : 300); ++turn) {
      executor.Prepare();
      plain->barrier()->wait();
      turns.Take(executor, [&] {
        for (int call = 0; call < kCalls; ++call) plain->allreduce(tensors)->wait();
      });
    }
    if (rank == 0) turns.Report(state);
    std::ignore = rendezvous.Barrier("finish");
  };
  while (state.KeepRunning()) RunRanksAsThreads(2, run_rank);
}
BENCHMARK(AllReduces)->RangeMultiplier(16)->Range(1 << 10, 64 << 20)->Iterations(1);

}  // namespace
}  // namespace et
