// No healthy job is blamed, none is certified, and a fault of the machine is named as one.

#include <gmock/gmock.h>

#include "standin/standin.h"

namespace et {
namespace {

using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::Not;

void ExpectAllRanButNothingIsCertified(const StandInRun& run) {
  ASSERT_EQ(run.ending.status, 3) << run.ending;
  EXPECT_THAT(run.Rules(), ElementsAre("REPLAY-021")) << run.ending;
  for (const nlohmann::json& rank : run.json.at("ranks")) {
    EXPECT_EQ(rank.at("operators").at("replayed"), rank.at("operators").at("total"));
    EXPECT_EQ(rank.at("collectives").at("replayed"), rank.at("collectives").at("total"));
  }
}

using HealthyJob = ::testing::TestWithParam<std::string>;

TEST_P(HealthyJob, RunsWhole) {
  ExpectAllRanButNothingIsCertified(CertifyOnStandIns(ET_SOURCE_DIR "/" + GetParam()));
}

std::string LastPart(const ::testing::TestParamInfo<std::string>& info) {
  return info.param.substr(info.param.rfind('/') + 1);
}

INSTANTIATE_TEST_SUITE_P(Short, HealthyJob,
                         ::testing::Values("fixtures/autocast_attention", "fixtures/fsdp_nccl_2r",
                                           "tests/standin/jobs/cpu_attention",
                                           "tests/standin/jobs/cuda_layers"),
                         LastPart);
INSTANTIATE_TEST_SUITE_P(Long, HealthyJob,
                         ::testing::Values("fixtures/mlp_step", "fixtures/view_then_inplace",
                                           "fixtures/two_steps", "fixtures/ddp_2r",
                                           "fixtures/collectives_3r", "fixtures/built_nccl_2r",
                                           "fixtures/transformer_3d_8r"),
                         LastPart);

TEST(Verdict, AProbeIsNotCertifiedEither) {
  EXPECT_EQ(CertifyOnStandIns(Fixture("mlp_step"), {"--level", "probe"}).ending.status, 3);
}

TEST(Verdict, ShapesThatFollowValuesAreNoFaultOfTheTrace) {
  EXPECT_EQ(CertifyOnStandIns(Fixture("data_dependent")).ending.status, 3);
}

TEST(SavedState, MayHaveAnotherSizeThanInTheJob) {
  ExpectAllRanButNothingIsCertified(
      CertifyOnStandIns(StandInJob("cuda_layers"), {}, {"ET_STANDIN_RESERVE_BYTES=4096"}));
}

TEST(SavedState, OlderFlashAttentionHadItsSeedOnTheHost) {
  TraceBuilder trace;
  const auto half = [&] { return trace.Tensor({2, 32, 1, 64}, DType::kFloat16, "cuda:0"); };
  const TestTensor query = trace.View(half(), {2, 1, 32, 64});
  const TestTensor seed = trace.Tensor({}, DType::kInt64);
  trace.Op(
      "aten::_scaled_dot_product_flash_attention(Tensor query, Tensor key, Tensor value, float "
      "dropout_p) -> (Tensor, Tensor, Tensor, Tensor, SymInt, SymInt, Tensor philox_seed, Tensor)",
      {query, query, query, 0.1},
      {trace.View(half(), query.shape), trace.Tensor({2, 1, 32}, DType::kFloat32, "cuda:0"),
       TestTensor(), TestTensor(), 32, 32, seed, trace.Tensor({}, DType::kInt64)});
  trace.Op("aten::detach(Tensor(a) self) -> Tensor(a)", {seed}, {trace.View(seed, {})});
  ExpectAllRanButNothingIsCertified(CertifyOnStandIns(WriteJob(trace).path()));
}

TEST(SavedState, GeneratedSumsAreAlignedForTheBackwardKernel) {
  const StandInRun run = CertifyOnStandIns(StandInJob("cpu_attention"), {"--level", "probe"});
  EXPECT_THAT(run.Rules(), ElementsAre("REPLAY-021")) << run.ending;
}

// So that what a kernel leaves unwritten, such as rng_state, is the same in every run.
TEST(SavedState, ACheckedRunZeroesWhatItAllocates) {
  TraceBuilder trace;
  trace.Op("aten::neg(Tensor self) -> Tensor", {trace.Tensor({2})}, {trace.Tensor({2})});
  const TemporaryFolder job = WriteJob(trace);
  EXPECT_THAT(OrderOf(CertifyOnStandIns(job.path()).logs.at(0), {"copy", "kernel", "mark"}),
              HasSubstr("mark s0 e1, copy s0, kernel s0"));
  EXPECT_EQ(CountCalls(ReplayOnStandIns(job.path()).logs.at(0), "copy", "constant"), 0);
}

TemporaryFolder JobThatNeeds(std::int64_t mebibytes) {
  TraceBuilder trace;
  trace.GroupTable({{.name = "0", .size = 2}});
  const TestTensor large = trace.Tensor({mebibytes << 18});
  trace.Op("aten::zero_(Tensor(a!) self) -> Tensor(a!)", {large}, {large});
  trace.Gloo({.inputs = {trace.Tensor({4})}});
  return WriteJob(trace, 2);
}

TEST(Memory, AGpuJobIsNotHeldAgainstTheHosts) {
  const TemporaryFolder job = JobThatNeeds(4 << 20);
  const std::string roomy = "ET_STANDIN_MEMORY_MIB=5000000";
  ExpectAllRanButNothingIsCertified(CertifyOnStandIns(job.path(), {}, {roomy}));
  EXPECT_THAT(CertifyOnStandIns(job.path(), {}, {roomy, "ET_STANDIN_DEVICES=1"}).Rules(),
              ElementsAre("REPLAY-009"));
}

TEST(Memory, WhatNcclTakesCounts) {
  const StandInRun run =
      ReplayOnStandIns(JobThatNeeds(1500).path(), {},
                       {"ET_STANDIN_MEMORY_MIB=2048", "ET_STANDIN_COMMUNICATOR_MIB=1024"});
  EXPECT_THAT(run.ending.output, AllOf(HasSubstr("REPLAY-009: on CUDA device"),
                                       HasSubstr("needs 1.6 GiB"), Not(HasSubstr("ran out"))));
}

TEST(Memory, ACommunicatorThatCannotBeMadeIsTheMachinesFault) {
  const StandInRun run =
      CertifyOnStandIns(Fixture("ddp_2r"), {}, {"ET_STANDIN_COMMUNICATOR_MIB=1000000"});
  EXPECT_EQ(run.ending.status, 4) << run.ending;
  EXPECT_THAT(run.ending.output, HasSubstr("cannot create its groups"));
}

TEST(Devices, TooFewGpusMeanTheCpuUnlessOneWasAskedFor) {
  const Words one = {"ET_STANDIN_DEVICES=1"};
  const StandInRun run = CertifyOnStandIns(Fixture("ddp_2r"), {}, one);
  EXPECT_EQ(run.ending.status, 0) << run.ending;
  EXPECT_THAT(run.ending.output, HasSubstr("runs on the CPU: ranks 0 and 1 would share a GPU"));
  EXPECT_THAT(run.logs, ::testing::IsEmpty());
  EXPECT_EQ(CertifyOnStandIns(Fixture("ddp_2r"), {"--gpu", "0"}, one).ending.status, 2);
}

TEST(Devices, AnErrorAtStartIsTheMachines) {
  const Words mismatch = {"ET_STANDIN_START_ERROR=803"};
  const StandInRun run = CertifyOnStandIns(Fixture("mlp_step"), {}, mismatch);
  EXPECT_EQ(run.ending.status, 4);
  EXPECT_THAT(run.ending.output, HasSubstr("unsupported display driver"));
  EXPECT_THAT(ReplayOnStandIns(Fixture("mlp_step"), {}, mismatch).ending.output,
              HasSubstr("cannot start"));
  EXPECT_EQ(CertifyOnStandIns(Fixture("mlp_step"), {"--cpu"}, mismatch).ending.status, 0);
  EXPECT_EQ(CertifyOnStandIns(Fixture("mlp_step"), {}, {"ET_STANDIN_DEVICES=0"}).ending.status, 0);
}

// As under srun --gpus-per-task=1.
TEST(Devices, EachRankMaySeeOnlyItsOwn) {
  const auto start = [](const std::string& rank) {
    return std::make_unique<Process>(
        Words{"et_replay", "--trace-path", Fixture("ddp_2r")},
        Words{PreloadStandIns(), "CUDA_VISIBLE_DEVICES=" + rank, "SLURM_STEP_ID=0",
              "SLURM_NTASKS=2", "SLURM_JOB_ID=" + std::to_string(getpid()), "SLURM_PROCID=" + rank,
              "SLURM_LOCALID=" + rank});
  };
  const auto first = start("0");
  EXPECT_EQ(start("1")->Wait().status, 0);
  EXPECT_THAT(first->Wait().output, HasSubstr("CUDA device 0, stand-in; collectives on NCCL\n"));
}

TEST(Devices, GlooIsStartedOnlyForWhatNcclCannotCarry) {
  // Ranks that seem to be on two machines open this interface, if they start Gloo.
  const auto replay = [](const std::string& job, int ranks) {
    std::vector<std::unique_ptr<Process>> all;
    for (int rank = 0; rank < ranks; ++rank) {
      all.push_back(std::make_unique<Process>(
          Words{"et_replay", "--trace-path", Fixture(job), "--timeout", "20"},
          Words{PreloadStandIns(), "CUDA_VISIBLE_DEVICES=" + std::to_string(rank),
                "RANK=" + std::to_string(rank), "WORLD_SIZE=" + std::to_string(ranks),
                "LOCAL_WORLD_SIZE=1", "MASTER_ADDR=127.0.0.1",
                "MASTER_PORT=" + std::to_string(28520 + ranks), "GLOO_SOCKET_IFNAME=absent0"}));
    }
    return all.front()->Wait();
  };
  EXPECT_EQ(replay("ddp_2r", 2).status, 0);
  EXPECT_THAT(replay("collectives_3r", 3).output, HasSubstr("absent0"));
}

// The groups' first barrier is call 1. The host blocks in the item, which is not at fault.
TEST(Hang, IsBlamedOnItsCall) {
  TraceBuilder trace;
  trace.GroupTable({{.name = "0", .size = 2}});
  trace.Gloo({.inputs = {trace.Tensor({1})}});
  const TestTensor loss = trace.Tensor({2});
  trace.Gloo({.inputs = {loss}});
  trace.Op("aten::_local_scalar_dense(Tensor self) -> Scalar", {trace.View(loss, {})}, {0.5});
  trace.Gloo({.inputs = {trace.Tensor({3})}});
  const TemporaryFolder job = WriteJob(trace, 2);
  for (const char* in_first_or_timed_pass : {"ET_STANDIN_HUNG_CALL=3", "ET_STANDIN_HUNG_CALL=6"}) {
    const StandInRun run =
        ReplayOnStandIns(job.path(), {"--timeout", "2"}, {in_first_or_timed_pass});
    EXPECT_THAT(run.ending.output,
                AllOf(HasSubstr("REPLAY-016: all_reduce of float32[2] failed"),
                      Not(HasSubstr("REPLAY-007")), Not(HasSubstr("[1] failed"))));
  }
}

class LongCorpus : public ::testing::Test {
 protected:
  void SetUp() override {
    if (Corpus("").empty()) GTEST_SKIP() << "ET_CORPUS_DIR is not set";
  }

  static void ExpectOnlyMissingKernelsAreStoodIn(const StandInRun& run) {
    ASSERT_THAT(run.Rules(), ElementsAre("REPLAY-004", "REPLAY-021")) << run.ending;
    EXPECT_THAT(run.ending.output, HasSubstr("warning REPLAY-025"));
    for (const nlohmann::json& finding : run.json.at("findings")) {
      if (finding.at("rule") != "REPLAY-004") continue;
      EXPECT_THAT(finding.at("message").get<std::string>(),
                  ::testing::ContainsRegex("it is compiled code|a Triton kernel"));
    }
  }
};

TEST_F(LongCorpus, NoOperatorIsRefused) {
  for (const char* job : {"gpt2", "linear", "resnet_ddp_2r", "resnet_1.0.3", "resnet_1.1.1"}) {
    SCOPED_TRACE(job);
    ExpectAllRanButNothingIsCertified(CertifyOnStandIns(Corpus("public") / job));
  }
}

TEST_F(LongCorpus, DlrmRunsOnItsStreams) {
  const StandInRun run =
      ReplayOnStandIns(Corpus("public/dlrm_8r"), {"--kineto", Corpus("public/dlrm_8r_kineto")});
  ASSERT_THAT(run.Rules(), ElementsAre("REPLAY-021")) << run.ending;
  EXPECT_THAT(run.ending.output, HasSubstr("warning REPLAY-025"));
  EXPECT_EQ(run.json["ranks"][0]["streams"], 4);
  EXPECT_EQ(run.json["ranks"][0]["generated_in_pass_bytes"], 0);
}

TEST_F(LongCorpus, MegatronFillsNothingInItsPassAndKeepsItsBiasesSmall) {
  const StandInRun run = ReplayOnStandIns(Corpus("public/megatron_8r"));
  ExpectOnlyMissingKernelsAreStoodIn(run);
  EXPECT_EQ(run.json["ranks"][0]["generated_in_pass_bytes"], 0);
  EXPECT_LT(run.json["ranks"][0]["peak_bytes"]["device"], std::int64_t{4} << 30);
  EXPECT_EQ(CountCalls(run.TimedPass(), "nccl"), 85);
}

}  // namespace
}  // namespace et
