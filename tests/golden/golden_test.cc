#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cstdlib>
#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "et/base/files.h"
#include "et/report/overview_text.h"
#include "et/report/text_report.h"
#include "et/rules/job_analysis.h"
#include "et/testing/golden.h"

namespace et {
namespace {

namespace fs = std::filesystem;
using ::testing::HasSubstr;

fs::path Source(const fs::path& relative) { return ET_SOURCE_DIR / relative; }

// Plain traces lie in fixtures, and what et_record wrote in tests/recordings.
std::map<std::string, fs::path> Fixtures() {
  std::map<std::string, fs::path> folders;
  for (const fs::path& folder : FindJobFolders(Source("fixtures"))) {
    folders[folder.filename().string()] = folder;
  }
  for (const fs::path& folder : FindJobFolders(Source("tests/recordings"))) {
    folders["recorded_" + folder.filename().string()] = folder;
  }
  return folders;
}

std::vector<std::string> FixtureNames() {
  std::vector<std::string> names;
  for (const auto& [name, folder] : Fixtures()) names.push_back(name);
  return names;
}

class Golden : public ::testing::TestWithParam<std::string> {
 protected:
  static fs::path Folder() { return Fixtures().at(GetParam()); }
  static Plan FirstPlan() {
    AssumedCatalog catalog;
    const RankPaths paths = FindJob(Folder())->ranks.front();
    const bool uses_streams = GetParam() == "recorded_fsdp_dry_run";
    const JobOptions options{.plan = {.uses_streams = uses_streams}, .reads_kineto = uses_streams};
    return AnalyzeRank(paths, options, catalog)->plan;
  }
  static fs::path View(const std::string& view) {
    return Source("tests/golden") / (GetParam() + "." + view + ".txt");
  }
};

// Otherwise no two ranks of a large job would share one.
TEST(Workload, DoesNotDependOnTheOrderOfFreesThatWereFoundTogether) {
  AssumedCatalog catalog;
  const RankPaths paths = FindJob(Fixtures().at("recorded_drift"))->ranks.front();
  const Plan plan = AnalyzeRank(paths, {.describes_work = true}, catalog)->plan;
  const Workload before = DescribeWork(plan);
  std::vector<MemoryBlock>& blocks =
      std::const_pointer_cast<Program>(plan.program)->memory->allocations;
  int swaps = 0;
  for (MemoryBlock& one : blocks) {
    for (MemoryBlock& next : blocks) {
      if (one.bytes < next.bytes && one.end.node == next.end.node &&
          one.end.order + 1 == next.end.order) {
        std::swap(one.end, next.end);
        ++swaps;
      }
    }
  }
  EXPECT_GT(swaps, 0);
  EXPECT_FALSE(before.memory.events.empty());
  EXPECT_TRUE(DescribeWork(plan).memory.events == before.memory.events);
}

TEST_P(Golden, Parsed) {
  EXPECT_THAT(NodesText(*FirstPlan().program), MatchesGolden(View("parsed")));
}

TEST_P(Golden, Planned) { EXPECT_THAT(PlanText(FirstPlan()), MatchesGolden(View("planned"))); }

TEST_P(Golden, Reported) {
  const Result<Job> read =
      AnalyzeJob(Folder(), {.reads_kineto = true, .describes_work = true, .checks_replicas = true});
  ASSERT_TRUE(read.ok()) << read.error();
  const Job& job = *read;
  std::optional<Overview> overview;
  if (job.is_runnable()) overview = MakeOverview(job, *EstimateJob(job));
  EXPECT_THAT(JobInfoText(job, overview) + "\n" + CommsText(job) +
                  FindingsText(job.findings, &job) +
                  FindingsText(job.replica_findings.value_or(Findings()), &job),
              MatchesGolden(View("reported")));
}

INSTANTIATE_TEST_SUITE_P(Fixtures, Golden, ::testing::ValuesIn(FixtureNames()),
                         [](const auto& fixture) { return fixture.param; });

TEST(GoldenFiles, EachBelongsToAFixture) {
  for (const fs::directory_entry& entry : fs::directory_iterator(Source("tests/golden"))) {
    if (entry.path().extension() != ".txt") continue;
    EXPECT_TRUE(Fixtures().contains(entry.path().stem().stem().string())) << entry.path();
  }
}

TEST(RulesPage, FollowsTheCatalogue) {
  EXPECT_THAT(RulesMarkdown(), MatchesGolden(Source("docs/rules.md")));
}

// NOLINTBEGIN(concurrency-mt-unsafe): these tests start no thread.
class GoldenMatcherTest : public ::testing::Test {
 protected:
  static void SetUpdating(const std::string& value) { setenv(kVariable, value.c_str(), 1); }

  void SetUp() override {
    if (const char* const value = std::getenv(kVariable)) saved_ = value;
    SetUpdating("0");
  }
  void TearDown() override { SetUpdating(saved_); }

  fs::path File() const { return folder_.path() / "view.txt"; }

  // Empty if `text` matches.
  std::string Complaint(const std::string& text) const {
    ::testing::StringMatchResultListener listener;
    return MatchesGolden(File()).MatchAndExplain(text, &listener) ? "" : listener.str();
  }

 private:
  static constexpr const char* kVariable = "ET_UPDATE_GOLDEN";

  TemporaryFolder folder_ = *TemporaryFolder::Create();
  std::string saved_;
};
// NOLINTEND(concurrency-mt-unsafe)

TEST_F(GoldenMatcherTest, MissingFileFailsAndIsNotCreated) {
  EXPECT_THAT(Complaint(""), HasSubstr("ET_UPDATE_GOLDEN=1"));
  EXPECT_FALSE(fs::exists(File()));
  EXPECT_THAT(::testing::DescribeMatcher<const std::string&>(MatchesGolden(File())),
              HasSubstr("view.txt"));
}

TEST_F(GoldenMatcherTest, ShowsTheFirstLineThatDiffers) {
  ASSERT_TRUE(WriteAtomically(File(), "one\ntwo\n").ok());
  EXPECT_EQ(Complaint("one\ntwo\n"), "");
  EXPECT_THAT(Complaint("one\ntwelve\n"), HasSubstr("line 2\n  golden: two\n  actual: twelve\n"));
  EXPECT_THAT(Complaint("one\ntwo\nthree\n"), HasSubstr("line 3"));
}

TEST_F(GoldenMatcherTest, RewritesOnRequest) {
  SetUpdating("1");
  EXPECT_EQ(Complaint("new\n"), "");
  EXPECT_EQ(*ReadFile(File()), "new\n");
}

}  // namespace
}  // namespace et
