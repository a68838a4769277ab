#include <gmock/gmock.h>
#include <gtest/gtest.h>
#include <nlohmann/json.hpp>

#include <fstream>
#include <sstream>

#include "et/builder/build_program.h"
#include "et/report/certificate_text.h"
#include "et/report/json_report.h"
#include "et/report/progress_bar.h"
#include "et/report/text_report.h"
#include "et/testing/trace_builder.h"

namespace et {
namespace {

using Json = nlohmann::json;
using ::testing::ElementsAre;
using ::testing::EndsWith;
using ::testing::HasSubstr;
using ::testing::Not;

Job Fixture(const std::string& name, const JobOptions& options = {}) {
  return *AnalyzeJob(ET_SOURCE_DIR "/fixtures/" + name, options);
}

void ExpectHolds(const std::string& text, std::initializer_list<const char*> facts) {
  for (const char* const fact : facts) EXPECT_THAT(text, HasSubstr(fact));
}

TEST(FindingsAsText, AreFoldedAcrossRanksEscapedAndGravestFirst) {
  Findings findings;
  findings.Add({.rule = Rule::kMissingParent, .place = {0, 5}, .message = "a", .count = 2});
  findings.Add({.rule = Rule::kMissingParent, .place = {1, 6}, .message = "b"});
  findings.Add({.rule = Rule::kItemSize, .place = {1, 7}, .message = "\x1b[2J\n"});
  const Job job = Fixture("ddp_2r");
  EXPECT_THAT(FindingLines(findings, &job),
              ElementsAre(R"(rank-1.json.gz: node 7: error TENSOR-003: \x1b[2J\n)",
                          "rank-0.json.gz: node 5: warning GRAPH-004: a (3 times on 2 ranks)"));
  ExpectHolds(FindingsText(findings, nullptr), {"rank 1: node 7: ", "For TENSOR-003: "});
  EXPECT_THAT(FindingsText(findings, nullptr), Not(HasSubstr("For GRAPH-004")));
}

TEST(RulesAsText, HoldEveryRule) {
  for (const RuleInfo& rule : RuleCatalogue()) {
    EXPECT_THAT(RuleListText(), HasSubstr(std::string(rule.id)));
    EXPECT_THAT(RuleText(rule), HasSubstr(std::string(rule.remedy)));
    ASSERT_FALSE(rule.example.empty()) << rule.id;
    EXPECT_THAT(RuleText(rule),
                HasSubstr(std::string(rule.example.substr(rule.example.rfind('\n') + 1))));
  }
}

TEST(ReplayAsText, ShowsWhatWasNotReplayedAndATimeOnlyIfAllFinished) {
  RankResult rank{.finished = true,
                  .substituted = {12},
                  .setup = {.device = "cpu", .backend = "gloo"},
                  .times = {.iteration_ms = {1, 2}}};
  rank.account.operators[NodeClass::kRun] = 5;
  rank.account.operators[NodeClass::kStoodIn] = 2;
  rank.account.operators[NodeClass::kSkipped] = 1;
  rank.account.nodes = rank.account.operators;
  ExpectHolds(ReplayText({rank}),
              {"cpu; collectives on gloo", "5 of 8 operators replayed, 2 stood in, 1 skipped",
               "nodes [12]", "Replay time per iteration: 1.500 ms"});
  EXPECT_THAT(ReplayText({rank, {.rank = 1}}), Not(HasSubstr("Replay time")));
  EXPECT_EQ(ReplayText({}), "");
}

TEST(PlanAsText, ShowsStandInsAndEscapesNames) {
  TraceBuilder builder;
  builder.Label("bell\x07");
  builder.Op("mine::f(Tensor x) -> Tensor", {builder.Tensor({2})}, {builder.Tensor({3})});
  AssumedCatalog catalog;
  const auto program = BuildProgram({builder.Build()});
  ExpectHolds(PlanText(*BuildPlan(program, {}, catalog)),
              {"[stood_in]", "(mine::f) is stood in: "});
  EXPECT_THAT(NodesText(*program), HasSubstr(R"(bell\x07)"));
}

TEST(CommsAsJson, EqualsWhatTheJobIssued) {
  const Json ranks = Json::parse(CommsJson(Fixture("collectives_3r")))["ranks"];
  const Json issued =
      Json::parse(std::ifstream(ET_SOURCE_DIR "/fixtures/collectives_3r/issued.json"))["ranks"];
  for (std::size_t rank = 0; rank < issued.size(); ++rank) {
    const Json& calls = ranks.at(rank).at("collectives");
    ASSERT_EQ(calls.size(), issued[rank]["collectives"].size());
    for (std::size_t i = 0; i < calls.size(); ++i) {
      Json call = calls[i];
      call.update(issued[rank]["collectives"][i]);
      EXPECT_EQ(calls[i].dump(), call.dump());
      if (call["kind"] == "recv_any_source") {
        EXPECT_TRUE(call["peer"] == 2 && call["peer_source"] == "inferred");
      } else if (call["kind"] == "broadcast") {
        EXPECT_TRUE(call["root"] == 2) << "roots are global ranks, in a sub-group too";
      }
    }
  }
}

TEST(CommsAsJson, SettlesTheGroupsWhenGivenBack) {
  const JobOptions options = {.groups = *ParseGivenGroups(CommsJson(Fixture("collectives_3r")))};
  EXPECT_THAT(CommsText(Fixture("collectives_3r", options)), HasSubstr("on [1, 2] (given)"));
}

TEST(Comms, AreNoneInComputeOnlyMode) {
  const Job job = Fixture("ddp_2r", {.plan = {.mode = Mode::kCompute}});
  EXPECT_EQ(CommsText(job), "rank 0: 0 collectives\nrank 1: 0 collectives\n");
  EXPECT_TRUE(Json::parse(CommsJson(job))["ranks"][1]["collectives"].empty());
}

TEST(JobInfoAsJson, HasStepsAndClassesThatAddUp) {
  const Json rank = Json::parse(JobInfoJson(Fixture("two_steps")))["ranks"][0];
  EXPECT_EQ(rank.at("steps").dump(), "[1,2]");
  int sum = 0;
  for (const std::string_view name : kNodeClassNames) sum += rank.at("nodes").at(name).get<int>();
  EXPECT_EQ(sum, rank.at("nodes").at("total").get<int>());
}

Certificate Rejection() {
  Certificate certificate{
      .path = "job",
      .verdict = Verdict::kNonconformant,
      .world_size = 2,
      .checks = {{"Static.RanksAgree", CheckOutcome::kFailed}},
      .ranks = {{.operators_replayed = 3, .collectives_verified = 1, .substituted = {4}}},
      .reason = "the reason",
      .remedy = "the remedy"};
  certificate.ranks[0].account.operators[NodeClass::kRun] = 4;
  certificate.findings.Add(
      {.rule = Rule::kAmbiguousGroup, .message = "\"\xff", .involves = {{1, 412}}});
  return certificate;
}

TEST(CertificateAsJson, FollowsTheContractEvenForTextThatIsNotUtf8) {
  Certificate certificate = Rejection();
  const Json json = Json::parse(CertificateJson(certificate));
  ExpectHolds(json.dump(), {R"("format_version":1)", R"("verdict":"nonconformant")",
                            R"("level":"replay")", R"("world_size":2)",
                            R"("involves":[{"node":412,"rank":1}])", R"("node":null,"rank":null)",
                            R"("rule":"MATCH-012","severity":"warning")", R"("verified":1)",
                            R"("operators":{"replayed":3,"skipped":0,"stood_in":0,"total":4})"});
  certificate.is_strict = true;
  EXPECT_THAT(CertificateJson(certificate), HasSubstr(R"("severity": "error")"));
  const Json all = Json::parse(CertificatesJson({certificate, {.verdict = Verdict::kCertified}}));
  EXPECT_TRUE(all.at("verdict") == "nonconformant" && all.at("jobs").size() == 2);
}

TEST(CertificateAsText, EndsWithWhyWhatToDoAndTheVerdict) {
  Certificate certificate = Rejection();
  certificate.finding_lines.assign(32, "a finding");
  EXPECT_THAT(SummaryText(certificate),
              EndsWith("Why: the reason\nWhat to do: the remedy\nnonconformant (replay)\n"));
  ExpectHolds(SummaryText(certificate), {"and 2 more", "3 of 4 operators", "1 with a generated"});
  ExpectHolds(VerdictRow(certificate), {"nonconformant (replay)", "job", "the reason"});
  EXPECT_THAT(SummaryText({.level = Level::kStatic, .verdict = Verdict::kCertified}),
              EndsWith("checked without a replay\ncertified (static)\n"));
  EXPECT_THAT(SummaryText({.level = Level::kProbe}), EndsWith("once each\nincomplete (probe)\n"));
  ExpectHolds(CheckLine(certificate.checks[0]), {"FAILED", "Static.RanksAgree"});
  ExpectHolds(CheckLine({"A.B", CheckOutcome::kNotRun, "why\n"}), {"not run", R"(why\n)"});
}

TEST(CertificateAsText, IsShortButNamesACheckThatDidNotRun) {
  const Certificate healthy{
      .level = Level::kStatic,
      .verdict = Verdict::kCertified,
      .checks = {{"A.Ran", CheckOutcome::kPassed}, {"A.DidNot", CheckOutcome::kNotRun, "of this"}}};
  EXPECT_EQ(
      SummaryText(healthy),
      "Not checked: A.DidNot, since of this\n"
      "0 ranks, 0 operators and 0 collectives; checked without a replay\ncertified (static)\n");
  Certificate failed = Rejection();
  failed.finding_lines = {failed.reason};
  EXPECT_EQ(SummaryText(failed).find(failed.reason), SummaryText(failed).rfind(failed.reason));
}

TEST(ProgressBar, ShowsOnlyForSlowWorkAndErasesItself) {
  std::ostringstream terminal;
  MakeProgressBar(terminal, "Reading", std::chrono::hours(1))(0.5);
  EXPECT_EQ(terminal.str(), "");
  MakeProgressBar(terminal, "Reading", {})(0.5);
  ExpectHolds(terminal.str(), {"Reading", "50%"});
  EXPECT_THAT(terminal.str(), EndsWith("\r\x1b[K"));
}

}  // namespace
}  // namespace et
