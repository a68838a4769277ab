#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>

#include "et/base/text.h"
#include "et/param/outputs.h"
#include "et/report/certificate_reports.h"
#include "et/report/certificate_text.h"
#include "et/report/escape.h"
#include "et/report/text_report.h"
#include "et/testing/trace_builder.h"

namespace et {
namespace {

using enum CollectiveKind;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;
using ::testing::Not;

constexpr const char* kHostile = "<img src=x>|`@a\n::stop-commands::%\x1b[2J\xff";

// Every text that can come from a trace, a baseline or a path is hostile.
std::vector<Certificate> HostileCertificate(int ranks = 2) {
  Certificate certificate{
      .path = kHostile,
      .verdict = Verdict::kRegressed,
      .world_size = ranks,
      .checks = {{"A.Passes", CheckOutcome::kPassed},
                 {"A.Fails", CheckOutcome::kFailed, kHostile, {kHostile}, {1}},
                 {"A.Waits", CheckOutcome::kNotRun, kHostile}},
      .finding_lines = {kHostile},
      .reason = kHostile,
      .baseline = kHostile,
      .difference = Difference{{Change::Effect::kWorse, kHostile, kHostile, kHostile, kHostile,
                                kHostile, SourceLocation{kHostile, kHostile, kHostile, 7}},
                               {Change::Effect::kChanged, kHostile}},
      .traffic = Traffic{.cells = {{0, 5}, {9, 0}}, .ranks_per_cell = ranks / 2}};
  const OperatorCosts costs = {.operators = {{kHostile}}, .modules = {{kHostile, 1, 1, kHostile}}};
  const Timeline timeline = {{Span::Kind::kOperator, 1, kHostile, 0, 5},
                             {Span::Kind::kCollective, 2, kHostile, 1, 9}};
  certificate.overview = {
      .layout = kHostile,
      .machine = kHostile,
      .straggler = Straggler{.line = {.source = {.file = kHostile}}},
      .ranks =
          {{.memory = {.holders = {{.bytes_each = 1, .tensors = 1, .source = {.file = kHostile}}}},
            .estimate = {{.timeline = timeline}, std::make_shared<const OperatorCosts>(costs)},
            .memory_curve = {{0, {1, 5}}}}},
      .groups = {{.purpose = kHostile}},
      .fit = MemoryFit{.gpu = kHostile, .capacity = 9},
      .stood_in = {{kHostile, 1}}};
  certificate.profiles = {.before = {.cost = {{kHostile, 1}}}, .after = {.cost = {{kHostile, 2}}}};
  for (int rank = 0; rank < ranks; ++rank) certificate.ranks.push_back({rank, kHostile});
  return {certificate};
}

TEST(Escape, LeavesOrdinaryTextAlone) {
  EXPECT_EQ(Printable("größe 模型"), "größe 模型");
  EXPECT_EQ(ForXml("a<b & \"c\""), "a&lt;b &amp; &quot;c&quot;");
  EXPECT_EQ(Printable("a\xe2\x80\xa8z"), "a\\u2028z");
  EXPECT_EQ(ForMarkdown("a b"), "`a b`");
  EXPECT_EQ(ForMarkdown("in `a` and ``"), "``` in `a` and `` ```");
  EXPECT_EQ(ForAnnotationProperty("a:b,5%"), "a%3Ab%2C5%25");
}

TEST(Reports, KeepATracesTextAsText) {
  const std::vector<Certificate> job = HostileCertificate();
  const auto is_harmless =
      AllOf(Not(HasSubstr("\x1b")), Not(HasSubstr("\xff")), Not(HasSubstr("\n::stop")));
  for (const std::string& markup : {HtmlReport(job), JUnitXml(job)}) {
    EXPECT_THAT(markup, AllOf(is_harmless, HasSubstr("&lt;img"), Not(HasSubstr("<img"))));
  }
  EXPECT_THAT(MarkdownSummary(job), AllOf(is_harmless, HasSubstr("`` <img src=x>\\x7c`@a")));
  EXPECT_THAT(GitHubAnnotations(job),
              AllOf(is_harmless, HasSubstr("::error file=<img"), HasSubstr(",line=7,")));
}

TEST(JUnit, NeverCountsASkipAsAPass) {
  EXPECT_THAT(JUnitXml(HostileCertificate()),
              HasSubstr(R"(tests="4" failures="2" errors="0" skipped="1")"));
  const std::vector<Certificate> incomplete = {{.reason = "why"}};
  EXPECT_THAT(JUnitXml(incomplete), HasSubstr(R"(failures="1")"));
  EXPECT_THAT(GitHubAnnotations(incomplete), HasSubstr("::error title=incomplete"));
}

TEST(Html, ShowsRanksThatAreAlikeOnceAndNamesTheFaultyOne) {
  EXPECT_THAT(
      HtmlReport(HostileCertificate(64)),
      AllOf(HasSubstr(">ranks 0-63</td>"), HasSubstr(R"(FAILED</td><td class="quiet">rank 1<)")));
}

TEST(Markdown, PutsFailingJobsFirst) {
  const std::string text = MarkdownSummary(
      std::vector<Certificate>{{.path = "good", .verdict = Verdict::kCertified}, {.path = "bad"}});
  EXPECT_LT(text.find("`bad`"), text.find("`good`"));
}

TEST(Markdown, StaysWithinGitHubsLimitAndSaysWhatIsLeftOut) {
  std::vector<Certificate> jobs(3000, {.path = std::string(1000, 'x')});
  jobs.push_back({.path = "good", .verdict = Verdict::kCertified});
  const std::string text = MarkdownSummary(jobs);
  EXPECT_LE(text.size(), 1U << 20U);
  EXPECT_GT(text.size(), 1U << 19U);
  EXPECT_THAT(text.substr(text.size() - 200), HasSubstr("There is no room for"));
}

TEST(Annotations, StayWithinGitHubsTenOfAKindAndCountTheRest) {
  const auto annotate = [](std::size_t jobs) {
    return GitHubAnnotations(std::vector<Certificate>(jobs, {.reason = "why"}));
  };
  EXPECT_THAT(annotate(10), Not(HasSubstr("more")));
  EXPECT_EQ(std::ranges::count(annotate(25), '\n'), 10);
  EXPECT_THAT(annotate(25), HasSubstr("::error title=And 16 more::"));
}

TEST(ParamNames, MatchOnLettersAlone) {
  EXPECT_THAT(KindsNamed("AllReduce"), ElementsAre(kAllReduce));
  EXPECT_THAT(KindsNamed("_allgather_base"), ElementsAre(kAllGatherIntoTensor));
  EXPECT_THAT(KindsNamed("alltoall_base"), ElementsAre(kAllToAllSingle));
  EXPECT_THAT(KindsNamed("recv"), ElementsAre(kRecv, kRecvAnySource));
  EXPECT_THAT(KindsNamed("all_reduse"), IsEmpty());
}

TEST(ParamCounts, AreOfOutermostOperatorsAndNotOfC10d) {
  TraceBuilder builder;
  const TestTensor tensor = builder.Tensor({2});
  builder.BeginLabel("forward");
  builder.BeginOp("aten::relu(Tensor self) -> Tensor", {tensor});
  builder.BeginLabel("inner");
  builder.Op("aten::neg(Tensor self) -> Tensor", {tensor}, {tensor});
  builder.End();
  builder.End({tensor});
  builder.Nccl({.inputs = {tensor}}, 1);
  builder.Gloo({.inputs = {tensor}});
  builder.End();
  EXPECT_EQ(ParamCountsText(builder.Build()), "num ops = 2, num comms = 1, num triton ops = 0\n");
}

TEST(Measurements, SayWhatTheTablesLeaveOut) {
  std::vector<RankResult> ranks(20, {.times = {.iteration_ms = {1}}});
  ranks[19] = {.rank = 19, .times = {.iteration_ms = {8}, .original = OriginalTime{.step_ms = 4}}};
  ranks[0].times.original = {.file = "k.json", .fault = "cut off"};
  EXPECT_THAT(MeasurementsText(ranks),
              AllOf(::testing::ContainsRegex("exposed ms\n19 +8.000"), HasSubstr("and 4 more"),
                    HasSubstr("k.json was not used: cut off"),
                    HasSubstr("the replay's median is 8.000 ms, or 200% of that")));
}

}  // namespace
}  // namespace et
