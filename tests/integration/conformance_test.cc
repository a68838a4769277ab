#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "support/edited_job.h"
#include "support/programs.h"

namespace et {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::Not;

// The first relu of the one-rank fixture becomes an operator that only allocates.
EditedJob WithCustomOperator(const std::string& name) {
  return {Fixture("mlp_step"),
          0,
          {{R"("aten::relu")", "aten::relu", name},
           {R"("aten::clamp_min")", "aten::clamp_min", "aten::empty_like"}}};
}

using EachFixture = testing::TestWithParam<std::string>;

TEST_P(EachFixture, IsCertified) { ExpectReplayedWhole(Certify(Fixture(GetParam()))); }

INSTANTIATE_TEST_SUITE_P(Conformance, EachFixture,
                         testing::Values("autocast_attention", "collectives_3r", "data_dependent",
                                         "ddp_2r", "mlp_step", "transformer_3d_8r", "two_steps",
                                         "view_then_inplace"),
                         [](const auto& instance) { return instance.param; });

TEST(Conformance, CertifiesAJobRecordedJustNow) {
  const TemporaryFolder folder = *TemporaryFolder::Create();
  const Ending recorded = RunProgram(
      {"python", "-B", Fixture("recorders/record.py"), "ddp_2r", "--out", folder.path()});
  ASSERT_EQ(recorded.status, 0) << recorded;
  const Certified certified = Certify(folder.path() / "ddp_2r");
  ExpectReplayedWhole(certified);
  EXPECT_EQ(certified.json["ranks"][1]["collectives"]["verified"], 3);
}

TEST(Conformance, MultipliesASparseMatrixThatWasMadeBeforeTheRecording) {
  const TemporaryFolder folder = *TemporaryFolder::Create();
  const std::string job = R"(
import sys, torch
adjacency = torch.eye(6).to_sparse()
table = torch.nn.Embedding(6, 4, sparse=True)
step = lambda: torch.sparse.mm(adjacency, table(torch.arange(6))).sum().backward()
step()
observer = torch.profiler.ExecutionTraceObserver().register_callback(sys.argv[1])
observer.start(); step(); observer.stop(); observer.unregister_callback())";
  ASSERT_EQ(RunProgram({"python", "-c", job, folder.path() / "rank-0.json"}).status, 0);
  ExpectReplayedWhole(Certify(folder.path()));
}

TEST(Conformance, CollectivesAreThoseTheProgramIssued) {
  for (const std::string name : {"collectives_3r", "transformer_3d_8r"}) {
    const nlohmann::json issued = ReadJson(Fixture(name) / "issued.json");
    const Ending ending = RunProgram({"sh", "-c", R"("$0" comms "$1" --json 2>/dev/null)",
                                      ProgramFolder() / "et_trace", Fixture(name)});
    const nlohmann::json found = nlohmann::json::parse(ending.output);
    for (std::size_t rank = 0; rank < issued["ranks"].size(); ++rank) {
      const nlohmann::json& calls = found["ranks"][rank]["collectives"];
      ASSERT_EQ(calls.size(), issued["ranks"][rank]["collectives"].size());
      for (std::size_t i = 0; i < calls.size(); ++i) {
        const nlohmann::json& truth = issued["ranks"][rank]["collectives"][i];
        EXPECT_EQ(calls[i]["kind"], truth["kind"]);
        EXPECT_TRUE(calls[i]["group_source"] == "ambiguous" || calls[i]["group"] == truth["group"])
            << calls[i];
      }
    }
  }
}

TEST(Conformance, GivenGroupsSettleAmbiguity) {
  const fs::path job = Fixture("transformer_3d_8r");
  EXPECT_EQ(Certify(job, {"--level", "static", "--strict"}).ending.status, 1);
  const Certified settled =
      Certify(job, {"--level", "static", "--strict", "--groups", job / "issued.json"});
  EXPECT_EQ(settled.ending.status, 0) << settled.ending;
  EXPECT_EQ(Certify(Fixture("ddp_2r"), {"--groups", job / "issued.json"}).ending.status, 2);
}

TEST(Conformance, NamesBothSidesOfAResizedAllReduce) {
  const std::string marker = R"("name": "c10d::allreduce_")";
  const EditedJob job(Fixture("ddp_2r"), 1,
                      {{marker, ",64,4", ",32,4"}, {marker, "[[[64]]", "[[[32]]"}});
  const auto names_both = HasSubstr(
      "rank 0 has all_reduce of float32[64] (node 108) but rank 1 has all_reduce of float32[32] "
      "(node 106)");
  for (const Ending& ending :
       {Certify(job.path()).ending, RunProgram({"et_replay", "--trace-path", job.path()})}) {
    EXPECT_EQ(ending.status, 1);
    EXPECT_THAT(ending.output, names_both);
  }
}

TEST(Conformance, RejectsAnOutputThatDiffersFromItsRecord) {
  const EditedJob job(Fixture("mlp_step"), 0, {{R"("aten::relu")", "aten::relu", "aten::signbit"}});
  const Certified certified = Certify(job.path());
  EXPECT_EQ(certified.ending.status, 1) << certified.ending;
  EXPECT_THAT(certified.Messages("REPLAY-001"),
              ElementsAre(AllOf(HasSubstr("recorded as float32"), HasSubstr("replayed as bool"))));
}

TEST(Conformance, NamesWhatIsWrongWithAFile) {
  const TemporaryFolder folder = *TemporaryFolder::Create();
  const std::string whole = Unzipped(Fixture("mlp_step/rank-0.json.gz"));
  const auto certify = [&](const std::string& text) {
    EXPECT_TRUE(WriteAtomically(folder.path() / "trace.json", text).ok());
    return Certify(folder.path() / "trace.json").ending;
  };
  EXPECT_THAT(certify(""), testing::FieldsAre(1, HasSubstr("the file is empty")));
  EXPECT_THAT(certify(whole.substr(0, whole.size() / 2)),
              testing::FieldsAre(1, HasSubstr("the file is cut off at line")));
  EXPECT_THAT(RunProgram({"et_replay", "--input", folder.path() / "trace.json", "--salvage",
                          "--iter", "1"}),
              testing::FieldsAre(0, HasSubstr("Salvaging")));
  EXPECT_THAT(certify(R"({"schemaVersion": 1, "traceEvents": []})"),
              testing::FieldsAre(2, HasSubstr("is a Kineto")));
}

TEST(Conformance, OneFileOfALargerJobIsIncomplete) {
  const Certified certified = Certify(Fixture("ddp_2r/rank-1.json.gz"));
  EXPECT_EQ(certified.ending.status, 3) << certified.ending;
  EXPECT_EQ(certified.json["ranks"][0]["rank"], 1);
  EXPECT_EQ(certified.json["ranks"][0]["collectives"],
            nlohmann::json({{"total", 3}, {"replayed", 3}, {"verified", 0}}));
}

TEST(Conformance, StandsInACustomOperatorUntilItsLibraryIsLoaded) {
  const EditedJob job = WithCustomOperator("sample::twice");
  const Certified without = Certify(job.path(), {"--load-library", "absent.so"});
  EXPECT_EQ(without.ending.status, 3) << without.ending;
  EXPECT_THAT(without.Messages("REPLAY-004"), ElementsAre(HasSubstr("sample::twice was stood in")));
  EXPECT_THAT(without.Messages("REPLAY-017"), ElementsAre(HasSubstr("absent.so")));
  ExpectReplayedWhole(Certify(job.path(), {"--load-library", ET_CUSTOM_OPERATORS}));
}

TEST(Conformance, ACrashOrHangIsAFindingWithItsNode) {
  const Words flags = {"--load-library", ET_CUSTOM_OPERATORS, "--timeout", "3"};
  const Certified crashed = Certify(WithCustomOperator("sample::crash").path(), flags);
  EXPECT_EQ(crashed.ending.status, 1) << crashed.ending;
  EXPECT_THAT(crashed.Messages("REPLAY-006"),
              ElementsAre(HasSubstr("rank 0 crashed (Aborted) in sample::crash (node ")));
  const Certified hung = Certify(WithCustomOperator("sample::hang").path(), flags);
  EXPECT_EQ(hung.ending.status, 1) << hung.ending;
  EXPECT_THAT(hung.Messages("REPLAY-007"),
              ElementsAre(HasSubstr("rank 0 stalled in sample::hang (node ")));
}

TEST(Conformance, ACrashOrHangUnderALauncherIsAFindingToo) {
  for (const auto& [name, rule] :
       {std::pair("sample::crash", "REPLAY-006"), {"sample::hang", "REPLAY-007"}}) {
    const EditedJob job(Fixture("ddp_2r"), 1, {{R"("aten::relu")", "aten::relu", name}});
    const Certified certified =
        Certify(job.path(), {"--load-library", ET_CUSTOM_OPERATORS, "--timeout", "5", "--launcher",
                             "mpirun --allow-run-as-root --oversubscribe -n 2"});
    ASSERT_EQ(certified.ending.status, 1) << certified.ending;
    EXPECT_THAT(certified.Messages(rule),
                ElementsAre(AllOf(HasSubstr("rank 1 "), HasSubstr(name))));
  }
}

TEST(Conformance, ExpectedFailuresPassUntilTheyAreStale) {
  const TemporaryFolder folder = *TemporaryFolder::Create();
  const fs::path list = folder.path() / "expected.txt";
  ASSERT_TRUE(WriteAtomically(list, "REPLAY-005 aten::relu\n").ok());
  EXPECT_THAT(
      Certify(Fixture("mlp_step"), {"--skip", "aten::relu", "--expect-failures", list}).ending,
      testing::FieldsAre(0, HasSubstr("known_failures")));
  EXPECT_THAT(Certify(Fixture("mlp_step"), {"--expect-failures", list}).ending,
              testing::FieldsAre(1, HasSubstr("regressed")));
}

TEST(Conformance, ProbesEachSignatureOnceAJob) {
  const Certified certified = Certify(Fixture("ddp_2r"), {"--level", "probe"});
  EXPECT_THAT(certified.ending, testing::FieldsAre(0, HasSubstr("certified (probe)")));
  EXPECT_GT(certified.json["ranks"][0]["operators"]["replayed"], 10);
  EXPECT_EQ(certified.json["ranks"][1]["operators"]["replayed"], 0);
}

TEST(Conformance, RunsTheRanksThroughALauncher) {
  ExpectReplayedWhole(Certify(Fixture("ddp_2r"),
                              {"--launcher", "mpirun --allow-run-as-root --oversubscribe -n 2"}));
  EXPECT_THAT(Certify(Fixture("ddp_2r"), {"--launcher", "false"}).ending,
              testing::FieldsAre(4, HasSubstr("ended with no results")));
}

TEST(Conformance, IsAGoogleTestProgram) {
  const TemporaryFolder folder = *TemporaryFolder::Create();
  EXPECT_THAT(RunProgram({"et_conformance", "--gtest_list_tests"}),
              testing::FieldsAre(0, HasSubstr("Static.\n  EveryRankHasATrace")));
  const fs::path xml = folder.path() / "results.xml";
  const Certified filtered =
      Certify(Fixture("ddp_2r"), {"--gtest_filter=Static.*", "--gtest_output=xml:" + xml.string()});
  EXPECT_THAT(filtered.ending, testing::FieldsAre(3, Not(HasSubstr("certified"))));
  EXPECT_THAT(*ReadFile(xml), HasSubstr(R"(<testcase name="RanksAgree")"));
}

TEST(Conformance, CertifiesEveryJobUnderAFolder) {
  const Certified certified = Certify(Fixture(""), {"--recursive", "--level", "static"});
  EXPECT_THAT(certified.ending,
              testing::FieldsAre(0, HasSubstr("10 of 10 jobs: certified (static)")));
  EXPECT_EQ(certified.json["jobs"].size(), 10);
}

TEST(Usage, BadRequestsExitWithStatusTwo) {
  for (const Words& command : std::vector<Words>{
           {"et_conformance"},
           {"et_replay"},
           {"et_trace"},
           {"et_conformance", "--trace", "/no/such/place"},
           {"et_conformance", "--explain", "NONE-000"},
           {"et_conformance", "--trace", Fixture("ddp_2r"), "--gtest_fliter=x"},
           {"et_replay", "--input", Fixture("two_steps"), "--step", "9"},
           {"et_replay", "--trace-path", Fixture("ddp_2r"), "--emulate-peers"},
           {"et_replay", "--trace-path", Fixture("ddp_2r"), "--auto-shrink", "-m", "full"}}) {
    EXPECT_THAT(RunProgram(command), testing::FieldsAre(2, Not("")))
        << testing::PrintToString(command);
  }
}

TEST(Usage, AnUnwritableReportIsFoundFirst) {
  EXPECT_THAT(RunProgram({"et_conformance", "--trace", Fixture("ddp_2r"), "--json",
                          "/no/such/folder/report.json"}),
              testing::FieldsAre(4, AllOf(HasSubstr("cannot write"), Not(HasSubstr("Static.")))));
}

}  // namespace
}  // namespace et
