#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "et/cost/estimate.h"
#include "et/cost/overview.h"
#include "et/cost/rank_timer.h"
#include "et/testing/matchers.h"
#include "support/built_jobs.h"

namespace et {
namespace {

using ::testing::HasSubstr;

// A product of two 100 x 100 matrices takes 1 ms, and so does an all-reduce of one between two
// ranks.
Machine RoundMachine() {
  return {"round",
          false,
          {.float32_tflops = 0.002,
           .memory_gb_per_s = 1e9,
           .ranks_per_node = 2,
           .node_gb_per_s = 0.04}};
}

Result<Overview> Explain(const RankWriter& write, int ranks,
                         const Machine& machine = RoundMachine()) {
  const Job job = JobOf(write, ranks);
  const Result<Estimate> estimate = EstimateJob(job, machine);
  if (!estimate.ok()) return estimate.error();
  return MakeOverview(job, *estimate);
}

TestTensor Layer(TraceBuilder& builder) {
  return Multiply(builder, builder.Tensor({100, 100}), 100);
}

RankWriter TwoLayersAndASum(bool is_async) {
  return [=](TraceBuilder& builder, int) {
    const TestTensor output = Layer(builder);
    builder.Gloo({.inputs = {output}, .is_async = is_async});
    Layer(builder);
    Multiply(builder, output, 100);
  };
}

TEST(Estimate, HidesACallBesideComputeAsFarAsTheMachineOverlaps) {
  const Overview blocking = *Explain(TwoLayersAndASum(false), 2);
  EXPECT_NEAR(blocking.step_us, 4000, 1);
  EXPECT_NEAR(blocking.groups.at(0).estimate.exposed_us, 1000, 1);
  EXPECT_EQ(blocking.layout, "tensor parallel over 2 ranks, forward only");
  EXPECT_EQ(blocking.limit, "matrix products");
  const Overview hidden = *Explain(TwoLayersAndASum(true), 2);
  EXPECT_NEAR(hidden.step_us, 3000, 1);
  EXPECT_NEAR(hidden.groups.at(0).estimate.hidden_us, 1000, 1);
  Machine shared_cores = RoundMachine();
  ASSERT_THAT(shared_cores.Set("overlap=0.25"), IsOk());
  EXPECT_NEAR(Explain(TwoLayersAndASum(true), 2, shared_cores)->step_us, 3750, 1);
}

TEST(Estimate, BetweenNodesNeedsTheNetworksRate) {
  EXPECT_THAT(Explain(TwoLayersAndASum(false), 4), FailsWith(HasSubstr("no network_gbit_per_s")));
  Machine machine = RoundMachine();
  // 60 kB leave each node through two ports of 10 MB/s.
  ASSERT_THAT(machine.Set("network_gbit_per_s=0.08"), IsOk());
  const Overview overview = *Explain(TwoLayersAndASum(false), 4, machine);
  EXPECT_NEAR(overview.groups.at(0).estimate.exposed_us, 3000, 1);
  EXPECT_EQ(overview.machine, "round, network_gbit_per_s=0.08");
}

Overview PipelineOfFour(int batches, bool ends_with_a_sum) {
  Machine machine = RoundMachine();
  machine.figures.ranks_per_node = 4;
  machine.figures.node_gb_per_s = 1e9;
  const auto stage = [=](TraceBuilder& builder, int rank) {
    for (int batch = 0; batch < batches; ++batch) {
      const TestTensor input = builder.Tensor({100, 100});
      if (rank > 0) {
        builder.Gloo({.kind = CollectiveKind::kRecv, .inputs = {input}, .root_or_peer = rank - 1});
      }
      const TestTensor output = Multiply(builder, input, 100);
      if (rank < 3) {
        builder.Gloo({.kind = CollectiveKind::kSend, .inputs = {output}, .root_or_peer = rank + 1});
      }
    }
    if (ends_with_a_sum) builder.Gloo({.inputs = {builder.Tensor({1})}});
  };
  return *Explain(stage, 4, machine);
}

TEST(Estimate, FindsAPipelinesBubbles) {
  const Overview overview = PipelineOfFour(5, /*ends_with_a_sum=*/false);
  EXPECT_NEAR(overview.step_us, (5 + 3) * 1000, 1);
  for (const LikeRanks& like : overview.ranks) EXPECT_NEAR(like.estimate.bubble_us, 3000, 1);
  EXPECT_EQ(overview.layout, "pipeline parallel over 4 stages, forward only");
}

TEST(Estimate, CountsTheWaitForAPipelineToDrainAsABubble) {
  const Overview overview = PipelineOfFour(2, /*ends_with_a_sum=*/true);
  for (const LikeRanks& like : overview.ranks) {
    EXPECT_NEAR(like.estimate.bubble_us, 3000, 1);
    EXPECT_NEAR(like.estimate.late_us, 0, 1);
  }
  EXPECT_EQ(overview.limit, "pipeline bubbles");
}

TEST(Overview, DoesNotTakeAGatheredLossForSharding) {
  const auto layout = [](std::int64_t elements) {
    const auto gathers = [=](TraceBuilder& builder, int) {
      builder.Gloo({.kind = CollectiveKind::kAllGatherIntoTensor,
                    .inputs = {builder.Tensor({elements})},
                    .outputs = {builder.Tensor({2 * elements})}});
      Layer(builder);
    };
    return Explain(gathers, 2)->layout;
  };
  EXPECT_THAT(layout(100), HasSubstr("sharded"));
  EXPECT_THAT(layout(1), ::testing::Not(HasSubstr("sharded")));
}

TEST(Estimate, FindsNoBubbleInARing) {
  const auto ring = [](TraceBuilder& builder, int rank) {
    const TestTensor keys = builder.Tensor({4});
    builder.Gloo({.kind = CollectiveKind::kSend, .inputs = {keys}, .root_or_peer = 1 - rank});
    builder.Gloo({.kind = CollectiveKind::kRecv, .inputs = {keys}, .root_or_peer = 1 - rank});
    if (rank == 1) Layer(builder);
    builder.Gloo({.inputs = {builder.Tensor({1})}});
  };
  const RankEstimate first = Explain(ring, 2)->ranks.at(0).estimate;
  EXPECT_EQ(first.bubble_us, 0);
  EXPECT_NEAR(first.late_us, 1000, 1);
}

TEST(RankTimer, FollowsABubbleThroughTheStreamThatGathersWeights) {
  Machine gpu = RoundMachine();
  gpu.is_gpu = true;
  RankTimer timer(gpu, 2, Drawing::kNothing);
  timer.Launch({.subject = 0}, "recv", 100);
  timer.Wait({.subject = 0, .stream = 1}, {"recv", true, 3000, 3100});
  timer.Launch({.subject = 1, .stream = 1}, "all_gather", 500);
  timer.Wait({.subject = 1}, {"all_gather", false, 3100, 3600});
  EXPECT_EQ(timer.Finish(), 3600);
  EXPECT_EQ(timer.times.bubble_us, 3000);
  EXPECT_EQ(timer.times.late_us, 0);
  EXPECT_EQ(timer.times.exposed_us, 600);
}

TEST(Estimate, DoesNotCallASlowPeerCommunication) {
  const auto uneven = [](TraceBuilder& builder, int rank) {
    if (rank == 1) Layer(builder);
    TwoLayersAndASum(false)(builder, rank);
  };
  const RankEstimate first = Explain(uneven, 2)->ranks.at(0).estimate;
  EXPECT_NEAR(first.late_us, 1000, 1);
  EXPECT_NEAR(first.exposed_us, 1000, 1);
}

TEST(Estimate, LetsAHostRunAheadOfAGpuUntilItReadsAValue) {
  Machine gpu = RoundMachine();
  gpu.is_gpu = true;
  gpu.figures.launch_us = 100;
  const auto layers = [](bool reads) {
    return [=](TraceBuilder& builder, int) {
      const TestTensor output = Layer(builder);
      if (reads) builder.Op("aten::item(Tensor self) -> Scalar", {builder.View(output, {})}, {1.0});
      Layer(builder);
    };
  };
  EXPECT_NEAR(Explain(layers(false), 1, gpu)->step_us, 2100, 1);
  EXPECT_NEAR(Explain(layers(true), 1, gpu)->step_us, 2200, 1);
}

TEST(MachineFile, IsReadBackWhole) {
  for (Machine machine : KnownMachines()) {
    machine.alone = machine.figures;
    machine.alone->launch_us = 1;
    const std::string json = MachineJson(machine);
    EXPECT_EQ(MachineJson(*ParseMachine(json)), json);
    EXPECT_EQ(ParseMachine(json)->FiguresFor(/*is_alone=*/true).launch_us, 1);
  }
}

TEST(MachineFile, NamesItsFault) {
  const auto with = [](const std::string& members) {
    return ParseMachine(
        R"({"format_version": 1, "name": "m", "device": "gpu", "float32_tflops": 1)" + members +
        "}");
  };
  EXPECT_THAT(with(R"(, "memory_gb_per_s": 1e3)"), IsOk());
  EXPECT_THAT(with(""), FailsWith(HasSubstr("memory_gb_per_s is missing")));
  EXPECT_THAT(with(R"(, "memory_gbps": 1)"), FailsWith(HasSubstr("is no figure")));
  EXPECT_THAT(with(R"(, "memory_gb_per_s": "1")"), FailsWith(HasSubstr("must be a number")));
  EXPECT_THAT(with(R"(, "ranks_per_node": 1.5)"), FailsWith(HasSubstr("whole number")));
  EXPECT_THAT(ParseMachine(R"({"format_version": 2})"), FailsWith(HasSubstr("format_version")));
  EXPECT_THAT(FindMachine("a1000"), FailsWith(HasSubstr("one of cpu, a100")));
  EXPECT_THAT(RoundMachine().Set("overlap=2"), FailsWith(HasSubstr("from 0 to 1")));
  EXPECT_THAT(RoundMachine().Set("attention_share=60"), FailsWith(HasSubstr("to 10")));
  EXPECT_THAT(RoundMachine().Set("launch_us"), FailsWith(HasSubstr("must be a number")));
}

TEST(MachineFile, KeepsFiguresForOneRankThatEqualTheOthers) {
  Machine machine = *FindMachine("cpu");
  machine.alone = machine.figures;
  EXPECT_TRUE(ParseMachine(MachineJson(machine))->alone);
}

}  // namespace
}  // namespace et
