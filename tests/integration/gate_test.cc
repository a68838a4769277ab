// Baselines, reports for CI, and et_trace's diff and reduce, as a workflow uses them.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "et/base/rule.h"
#include "support/edited_job.h"
#include "support/script.h"

namespace et {
namespace {

using testing::ContainsRegex;
using testing::EndsWith;
using testing::FieldsAre;
using testing::HasSubstr;
using Gate = Script;

TEST_F(Gate, ARegressionIsNamedInEveryReport) {
  ASSERT_THAT(Sh("et_conformance ddp_2r --level static --write-baseline b.json"),
              FieldsAre(0, EndsWith("certified (static)\n")));
  const std::string gate = "et_conformance ddp_2r --level static --baseline b.json ";
  EXPECT_EQ(Sh(gate).status, 0);
  EXPECT_THAT(Sh(gate + "--rank 1"), FieldsAre(1, HasSubstr("baseline is of a whole job")));
  ASSERT_EQ(Sh(R"(sed -i 's/"bytes_sent": [0-9]*/"bytes_sent": 400/' b.json)").status, 0);
  EXPECT_THAT(
      Sh(gate + "--json r.json --junit r.xml --markdown r.md --annotations r.txt --html r.html"),
      FieldsAre(1, EndsWith("regressed (static)\n")));
  for (const std::string extension : {"json", "xml", "md", "txt", "html"}) {
    EXPECT_THAT(*ReadFile(File("r." + extension)), HasSubstr("bytes sent")) << extension;
  }
  EXPECT_EQ(Sh("python -c 'import xml.dom.minidom as x; x.parse(\"r.xml\")'").status, 0);
  EXPECT_EQ(Sh(gate + "--tolerance bytes_sent=200").status, 0);
  EXPECT_THAT(Sh("et_trace diff b.json ddp_2r"),
              FieldsAre(1, HasSubstr("bytes sent on ranks 0,1")));
  EXPECT_THAT(Sh("et_trace diff ddp_2r b.json --json"),
              FieldsAre(0, HasSubstr(R"("effect": "better")")));
}

TEST_F(Gate, TheAdviceToRewriteAnOldBaselineIsInEveryReport) {
  const std::string old = ET_SOURCE_DIR "/tests/stored/c73a0d1/baselines/ddp_2r/baseline.json";
  const auto advises = HasSubstr("The baseline has format 1");
  EXPECT_THAT(Sh("et_conformance ddp_2r --level static --strict --json r.json --markdown r.md "
                 "--annotations r.txt --html r.html --baseline " +
                 old),
              FieldsAre(0, advises));
  for (const std::string extension : {"json", "md", "txt", "html"}) {
    EXPECT_THAT(*ReadFile(File("r." + extension)), advises) << extension;
  }
  EXPECT_THAT(Sh("et_trace diff " + old + " ddp_2r"), FieldsAre(0, advises));
  EXPECT_THAT(Sh("et_trace diff " + old + " ddp_2r --json"), FieldsAre(0, advises));
}

TEST_F(Gate, TimeIsGatedOnlyOnRequest) {
  ASSERT_THAT(Sh("et_conformance view_then_inplace --gate-time --write-baseline b.json --html r"),
              FieldsAre(0, testing::_));
  EXPECT_THAT(*ReadFile(File("r")), HasSubstr("Replay.IsTimed"));
  nlohmann::json baseline = ReadJson(File("b.json"));
  for (nlohmann::json& time : baseline.at("time").at("launches_ms")) time = 1e-6;
  ASSERT_TRUE(WriteAtomically(File("b.json"), baseline.dump()).ok());
  const std::string gate = "et_conformance view_then_inplace --baseline b.json ";
  EXPECT_EQ(Sh(gate + "--level static").status, 0);
  EXPECT_THAT(Sh(gate + "--gate-time"), FieldsAre(1, HasSubstr("time: was 0.000 ms")));
}

TEST_F(Gate, AnEstimateNamesItsMachineAndFollowsItsFigures) {
  const std::string estimate =
      "et_trace estimate transformer_3d_8r --machine h100 --set ranks_per_node=1 ";
  EXPECT_THAT(Sh(estimate),
              FieldsAre(0, testing::AllOf(HasSubstr("Estimated for h100, ranks_per_node=1"),
                                          HasSubstr("pipeline parallel"), HasSubstr("is rough"))));
  const auto step_ms = [&](const std::string& rate) {
    EXPECT_EQ(Sh(estimate + "--json >e.json --set network_gbit_per_s=" + rate).status, 0);
    return ReadJson(File("e.json")).at("step_ms").get<double>();
  };
  EXPECT_GT(step_ms("0.001"), step_ms("800"));
  EXPECT_THAT(Sh("et_trace estimate ddp_2r"), FieldsAre(0, HasSubstr("Estimated for cpu")));
  EXPECT_THAT(Sh(estimate + "--set speed=1"), FieldsAre(2, HasSubstr("no figure")));
  ASSERT_EQ(Sh("et_conformance ddp_2r --level static --html r.html --machine a100").status, 0);
  EXPECT_THAT(*ReadFile(File("r.html")),
              testing::AllOf(HasSubstr("estimated for a100"),
                             HasSubstr("data parallel over 2 ranks, training")));
}

TEST_F(Gate, AMeasuredMachineGivesEstimates) {
  ASSERT_THAT(Sh("et_replay --cpu --write-machine m.json"),
              FieldsAre(0, HasSubstr("2 ranks a node")));
  const nlohmann::json machine = ReadJson(File("m.json"));
  // A fit that failed ends at a bound of its search.
  for (const char* const figure : {"float32_tflops", "scalar_gops", "convolution_share"}) {
    EXPECT_THAT(machine.at("alone").at(figure).get<double>(),
                testing::AllOf(testing::Gt(1e-5), testing::Lt(1e5)));
  }
  EXPECT_THAT(Sh("et_trace estimate ddp_2r --machine m.json"),
              FieldsAre(0, HasSubstr("for measured CPU")));
  EXPECT_THAT(Sh("et_trace estimate transformer_3d_8r --machine m.json"),
              FieldsAre(2, HasSubstr("--set")));
}

TEST_F(Gate, AFaultyJobGetsNoBaselineButReducesToItsFinding) {
  const EditedJob job(Fixture("ddp_2r"), 1,
                      {{R"("name": "c10d::allreduce_")", "c10d::allreduce_", "removed"}});
  const std::string path = job.path().string();
  EXPECT_THAT(Sh("et_conformance --level static --write-baseline b.json " + path),
              FieldsAre(1, HasSubstr("b.json was not written")));
  EXPECT_FALSE(std::filesystem::exists(File("b.json")));
  EXPECT_THAT(Sh("et_trace reduce " + path + " -o small"),
              FieldsAre(0, ContainsRegex("rank-0.json: 1?[0-9] of [0-9]{3} nodes")));
  EXPECT_THAT(Sh("et_conformance small"), FieldsAre(1, HasSubstr("MATCH-")));
}

}  // namespace
}  // namespace et
