// Baselines, reports for CI, and et_trace's diff and reduce, as a workflow uses them.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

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

TEST_F(Gate, TimeIsGatedOnlyOnRequest) {
  ASSERT_THAT(Sh("et_conformance view_then_inplace --gate-time --write-baseline b.json --html r"),
              FieldsAre(0, testing::_));
  EXPECT_THAT(*ReadFile(File("r")), HasSubstr("measured in the combined replay"));
  nlohmann::json baseline = ReadJson(File("b.json"));
  for (nlohmann::json& time : baseline.at("time").at("launches_ms")) time = 1e-6;
  ASSERT_TRUE(WriteAtomically(File("b.json"), baseline.dump()).ok());
  const std::string gate = "et_conformance view_then_inplace --baseline b.json ";
  EXPECT_EQ(Sh(gate + "--level static").status, 0);
  EXPECT_THAT(Sh(gate + "--gate-time"), FieldsAre(1, HasSubstr("time: was 0.000 ms")));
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
