// Recorded jobs on which a verdict is easily false. fixtures/recorders/hard_jobs.py has their code.
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <filesystem>
#include <string>
#include <vector>

#include "et/testing/trace_builder.h"
#include "support/programs.h"
#include "support/script.h"

namespace et {
namespace {

using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::EndsWith;
using testing::FieldsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;

std::filesystem::path HardJob(const std::string& name) {
  return std::filesystem::path(ET_SOURCE_DIR) / "tests/verdicts/jobs" / name;
}

struct Hidden {
  std::string job;
  std::string sign;
};

using HiddenKernel = testing::TestWithParam<Hidden>;

TEST_P(HiddenKernel, IsAWarningAtLevelStaticAndKeepsAReplayIncomplete) {
  const Certified read = Certify(HardJob(GetParam().job), {"--level", "static"});
  EXPECT_EQ(read.ending.status, 0) << read.ending;
  EXPECT_THAT(read.Messages("WORK-001"), ElementsAre(HasSubstr(GetParam().sign)));
  const Certified replayed = Certify(HardJob(GetParam().job));
  EXPECT_EQ(replayed.ending.status, 3) << replayed.ending;
  EXPECT_THAT(replayed.Messages("REPLAY-004"), ElementsAre(HasSubstr(GetParam().sign)));
  EXPECT_THAT(replayed.Messages("WORK-001"), IsEmpty());
}

INSTANTIATE_TEST_SUITE_P(
    Jobs, HiddenKernel,
    testing::Values(Hidden{"hidden_then_bias",
                           "that aten::add_ reads though nothing recorded wrote"},
                    Hidden{"hidden_into_zeros", "wrote more than zeros"},
                    Hidden{"hidden_in_place", "never reads its input"},
                    Hidden{"hidden_weight_gradient", "returns a gradient, float32[16, 16]"},
                    Hidden{"hidden_backward", "never reads the gradient"},
                    Hidden{"hidden_in_numpy", "which NumPy made"},
                    Hidden{"hidden_in_workspace", "which nothing in it computed"},
                    Hidden{"hidden_master_update", "reads no gradient"},
                    Hidden{"hidden_in_operator", "sample::fused"},
                    Hidden{"hidden_weight_update", "HalfFusedMomentum.step"}),
    [](const auto& hidden) { return hidden.param.job; });

using HealthyJob = testing::TestWithParam<std::string>;

TEST_P(HealthyJob, IsCertifiedWithNoWarningOnItsWork) {
  const Certified certified = Certify(HardJob(GetParam()));
  ExpectReplayedWhole(certified);
  EXPECT_THAT(certified.ending.output, Not(HasSubstr("WORK-")));
}

INSTANTIATE_TEST_SUITE_P(Jobs, HealthyJob,
                         testing::Values("plain_functions", "plain_optimizers", "plain_bucket_hook",
                                         "refused_values", "plain_recomputation",
                                         "plain_sparse_gradient", "under_a_dispatch_mode"),
                         [](const auto& job) { return job.param; });

TEST(Verdicts, AKernelOutsideFunctionsIsAWarning) {
  const Certified certified = Certify(HardJob("kernel_outside_functions"));
  EXPECT_EQ(certified.ending.status, 0);
  EXPECT_THAT(certified.Messages("WORK-002"), ElementsAre(HasSubstr("aten::sum reads")));
}

TEST(Verdicts, AStockOptimizerWithoutGradientsIsAWarning) {
  const Certified certified = Certify(HardJob("idle_optimizer"), {"--strict"});
  EXPECT_EQ(certified.ending.status, 0);
  EXPECT_THAT(certified.Messages("WORK-002"), ElementsAre(HasSubstr("writes no weight")));
}

TEST(Verdicts, ARecordingOnMetaIsIncompleteAtEveryLevel) {
  for (const std::string level : {"static", "probe", "replay"}) {
    EXPECT_THAT(Certify(HardJob("on_meta"), {"--level", level}).ending,
                FieldsAre(3, HasSubstr("WORK-004")));
  }
}

TEST(Verdicts, AHangNamesTheRankThatTheOthersWaitFor) {
  const Certified certified = Certify(HardJob("hung_on_a_late_rank"));
  EXPECT_EQ(certified.ending.status, 1);
  for (const auto& finding : certified.json["findings"]) EXPECT_EQ(finding["rank"], 1) << finding;
  EXPECT_THAT(certified.Messages("MATCH-016"), ElementsAre(HasSubstr("rank 1 stopped outside")));
}

TEST(Verdicts, CallsThatAgreeInSizeButNeverEndedAreAHang) {
  EXPECT_THAT(Certify(HardJob("hung_on_other_groups")).ending,
              FieldsAre(1, HasSubstr("another group")));
}

// The witness is PyTorch's own recording of the replay.
class Replayed : public Script {
 protected:
  std::vector<nlohmann::json> Calls(const std::filesystem::path& job,
                                    const std::string& name) const {
    const Ending ending =
        Sh("et_replay --cpu --iter 1 --warmup-iter 0 --et --output-path out --trace-path " +
           job.string());
    EXPECT_EQ(ending.status, 0) << ending;
    std::vector<nlohmann::json> calls;
    const nlohmann::json recording = ReadJson(File("out/replay_et/rank-0.json"));
    for (const auto& node : recording["nodes"]) {
      if (node["name"] == name) calls.push_back(node);
    }
    return calls;
  }
};

TEST_F(Replayed, ExpertsGetTheirRecordedRows) {
  std::vector<int> rows;
  for (const auto& product : Calls(HardJob("uneven_experts"), "aten::mm")) {
    rows.push_back(product["inputs"]["shapes"][0][0]);
  }
  EXPECT_THAT(rows, ElementsAre(16, 0, 208, 32));
  EXPECT_THAT(Certify(HardJob("uneven_experts")).ending,
              FieldsAre(0, testing::Not(HasSubstr("Assumed"))));
}

TEST_F(Replayed, ASparseInputHasItsRecordedEntries) {
  std::vector<int> entries;
  for (const auto& call : Calls(HardJob("sparse_product"), "aten::_values")) {
    entries.push_back(call["outputs"]["shapes"][0][0]);
  }
  EXPECT_THAT(entries, testing::AllOf(Not(IsEmpty()), Each(200)));
}

TEST_F(Replayed, AComparisonThatFoundNoDifferenceFindsNone) {
  EXPECT_EQ(Calls(HardJob("equal_tensors"), "aten::equal").at(0)["outputs"]["values"][0], true);
}

TEST_F(Replayed, AutogradsCopiesInsideInPlaceOperatorsRun) {
  const std::string recorded = Sh("zgrep -c '\"name\": \"aten::clone\"' " +
                                  (HardJob("in_place_activations") / "rank-0.json.gz").string())
                                   .output;
  EXPECT_EQ(std::to_string(Calls(HardJob("in_place_activations"), "aten::clone").size()) + "\n",
            recorded);
}

TEST_F(Replayed, AScaledStepIsNotSwitchedOff) {
  const Certified certified = Certify(HardJob("scaled_fused_sgd"));
  ExpectReplayedWhole(certified);
  const nlohmann::json trace = nlohmann::json::parse(
      Sh("zcat " + (HardJob("scaled_fused_sgd") / "rank-0.json.gz").string()).output);
  for (const auto& node : trace["nodes"]) {
    if (node["name"] == "aten::_fused_sgd_") {
      EXPECT_THAT(certified.json["ranks"][0]["substituted_inputs"], ElementsAre(node["id"]));
    }
  }
  EXPECT_THAT(Calls(HardJob("scaled_fused_sgd"), "aten::_fused_sgd_"), testing::SizeIs(1));
}

TEST_F(Replayed, FsdpGetsTheDimensionThatTensorParallelismLeavesIdle) {
  ASSERT_EQ(Sh("et_trace comms --json " + HardJob("sharded_mesh").string() + " >comms.json").status,
            0);
  std::vector<nlohmann::json> groups;
  const nlohmann::json comms = ReadJson(File("comms.json"));
  for (const auto& call : comms["ranks"][0]["collectives"]) {
    if (call["kind"] != "all_reduce") groups.push_back(call["group"]);
  }
  EXPECT_THAT(groups, testing::AllOf(Not(IsEmpty()), Each(nlohmann::json{0, 2})));
}

TEST_F(Replayed, ALibraryThatRefusesAllOurValuesIsNotTheTracesFault) {
  TraceBuilder trace;
  trace.Op("sample::refuse(Tensor self) -> Tensor", {trace.Tensor({4})}, {trace.Tensor({4})});
  ASSERT_TRUE(WriteAtomically(File("job.json"), trace.Json()).ok());
  const Certified certified = Certify(File("job.json"), {"--load-library", ET_CUSTOM_OPERATORS});
  EXPECT_THAT(certified.ending, FieldsAre(3, HasSubstr("it is not at fault")));
  EXPECT_THAT(certified.Messages("REPLAY-004"), Contains(HasSubstr("not the answer")));
}

TEST_F(Replayed, AnOlderBaselineDoesNotExcuseAHiddenKernel) {
  const std::string job = "et_conformance " + HardJob("hidden_then_bias").string();
  ASSERT_EQ(Sh(job + " --write-baseline b.json").status, 3);
  EXPECT_EQ(Sh(job + " --baseline b.json").status, 3);
  nlohmann::json baseline = ReadJson(File("b.json"));
  baseline["format_version"] = 1;
  baseline.erase("work");
  baseline["findings"].clear();
  ASSERT_TRUE(WriteAtomically(File("b.json"), baseline.dump()).ok());
  EXPECT_THAT(Sh(job + " --baseline b.json"), FieldsAre(1, EndsWith("regressed (replay)\n")));
}

}  // namespace
}  // namespace et
