#include <gmock/gmock.h>

#include <filesystem>
#include <fstream>
#include <set>

#include "et/base/files.h"
#include "et/paths/content.h"
#include "et/paths/job_paths.h"
#include "et/testing/matchers.h"
#include "et/testing/trace_builder.h"

namespace et {
namespace {

namespace fs = std::filesystem;
using namespace std::string_literals;
using ::testing::AllOf;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr const char* kProfile = R"({"schemaVersion": 1, "traceEvents": []})";
std::string AppleDouble() { return "\x00\x05\x16\x07\x00\x02"s; }

TEST(RankInFileName, ReadsEveryFormInUse) {
  for (const char* name :
       {"rank-3.json", "rank_3.json", "rank3.json", "rank.3.json", "Rank03_et.json.gz",
        "job_3.json", "job.3.json", "job-3.JSON.GZ", "job.3.et.json", "3.json", "resnet50_3.json",
        "run_7_rank3_step_9.json", "rank3_ranking.json", "job_8_3_et.json"}) {
    EXPECT_EQ(RankInFileName(name), 3) << name;
  }
}

TEST(RankInFileName, FindsNoneInWordsOrTimestamps) {
  for (const char* name : {"", "trace.json", "resnet50.json", "rank.json", "et_1712345678.json",
                           "rank99999999999.json"}) {
    EXPECT_EQ(RankInFileName(name), std::nullopt) << name;
  }
}

TEST(Identify, GoesByContent) {
  using enum Content;
  const std::string trace = TraceBuilder().Json();
  const std::vector<std::pair<std::string, Content>> cases = {
      {trace, kExecutionTrace},
      {"\xEF\xBB\xBF\r\n" + trace, kExecutionTrace},
      {trace.substr(0, 5), kExecutionTrace},
      {R"({"nodes": [{"id": 1, "ctrl_deps": 1}]})", kExecutionTrace},
      {R"({"about": "nodes", "schema": "1.0.1", "nodes": []})", kExecutionTrace},
      {R"({"nodes": [1, 2], "edges": []})", kOtherJson},
      {R"({"schema": "1.0.1", "nodes": 4})", kOtherJson},
      {"[1, 2]", kOtherJson},
      {kProfile, kKineto},
      {R"({"et_replay_notes": 1})", kNotes},
      {"", kEmpty},
      {" \n", kEmpty},
      {AppleDouble(), kAppleDouble},
      {"\xFF\xFE{\x00"s, kUtf16},
      {"{\x00\"\x00"s, kUtf16},
      {"PK\x03\x04", kArchive},
      {std::string(257, '\0') + "ustar", kArchive},
      {"version https://git-lfs.github.com/spec/v1\n", kGitLfsPointer},
      {"\x14\x0a\x12"
       "1.0.2-chakra.0.0.4",
       kChakraProtobuf},
      {"plain words", kUnknown},
  };
  std::set<std::string_view> descriptions = {Describe(kUnreadable)};
  for (const auto& [start, content] : cases) {
    EXPECT_EQ(Identify(start), content) << start;
    descriptions.insert(Describe(content));
  }
  EXPECT_EQ(descriptions.size(), static_cast<std::size_t>(kUnknown) + 1);
}

class JobFolder : public ::testing::Test {
 protected:
  fs::path Write(const std::string& name, const std::string& text = TraceBuilder().Json()) {
    fs::path path = root() / name;
    fs::create_directories(path.parent_path());
    std::ofstream(path, std::ios::binary) << text;
    return path;
  }

  const fs::path& root() const { return folder_.path(); }
  JobPaths Job() const { return *FindJob(root()); }

  std::vector<std::string> Names() const {
    const JobPaths job = Job();
    std::vector<std::string> names;
    names.reserve(job.ranks.size());
    for (const RankPaths& paths : job.ranks) names.push_back(paths.trace.filename());
    return names;
  }

 private:
  const TemporaryFolder folder_ = *TemporaryFolder::Create();
};

TEST_F(JobFolder, OrdersRanksByNumberAndNotByName) {
  for (int rank = 0; rank <= 10; ++rank) Write("job_" + std::to_string(rank) + ".json");
  const JobPaths job = Job();
  ASSERT_EQ(job.ranks.size(), 11);
  for (int rank = 0; rank <= 10; ++rank) EXPECT_EQ(job.ranks[rank].rank, rank);
  EXPECT_TRUE(job.is_folder);
  EXPECT_THAT(job.findings, IsEmpty());
}

TEST_F(JobFolder, PassesOverOtherFilesAndPairsKinetoByRank) {
  Write("rank0.json");
  Write("rank1.json");
  Write("._rank0.json", AppleDouble());
  Write("config_2.json", "{}");
  Write("rank2.log", "started");
  const fs::path kineto = Write("kineto_rank1.json", kProfile);
  ASSERT_THAT(Names(), ElementsAre("rank0.json", "rank1.json"));
  EXPECT_EQ(Job().ranks[0].kineto, std::nullopt);
  EXPECT_EQ(Job().ranks[1].kineto, kineto);
  EXPECT_THAT(Job().findings, IsEmpty());
}

TEST_F(JobFolder, FindsResourcesUnderEitherName) {
  Write("rank0.json");
  Write("rank1.json.gz");
  Write("rank2.json");
  const fs::path first = Write("rank0_resources/kernel.py", "").parent_path();
  const fs::path second = Write("rank1.json_resources/kernel.py", "").parent_path();
  EXPECT_EQ(Job().ranks.at(0).resources, first);
  EXPECT_EQ(Job().ranks.at(1).resources, second);
  EXPECT_EQ(Job().ranks.at(2).resources, std::nullopt);
}

TEST_F(JobFolder, ReportsAGapInTheRanks) {
  Write("rank0.json");
  Write("rank2.json");
  EXPECT_THAT(Job().findings, ElementsAre(AllOf(IsFinding("PATH-001", HasSubstr("rank 1 of 3")),
                                                IsAt(1, std::nullopt))));
}

TEST_F(JobFolder, ReportsRanksThatOnlyTheWorldSizeShowsToBeMissing) {
  for (int rank = 0; rank < 14; ++rank) Write("rank" + std::to_string(rank) + ".json");
  Findings findings;
  ReportMissingRanks(Job(), 16, findings);
  EXPECT_THAT(findings, ElementsAre(IsFinding("PATH-001", AllOf(HasSubstr("ranks [14, 15] of 16"),
                                                                HasSubstr("and 2 more")))));
}

TEST_F(JobFolder, ReportsADoubledRankWithBothFiles) {
  Write("a_0.json");
  Write("b_0.json");
  EXPECT_THAT(Job().findings, ElementsAre(IsFinding("PATH-002", HasSubstr("a_0.json, b_0.json"))));
}

TEST_F(JobFolder, ReportsATraceWithoutARankAmongSeveral) {
  Write("rank0.json");
  Write("copy.json");
  EXPECT_THAT(Job().findings, ElementsAre(IsFinding("PATH-003", HasSubstr("name of copy.json"))));
}

TEST_F(JobFolder, DoesNotTakeALoneTracesNumberForAGap) {
  Write("trace_5.json");
  EXPECT_THAT(Job().findings, IsEmpty());
}

TEST_F(JobFolder, KeepsADamagedFileOnlyWhereNoSoundTraceHasItsRank) {
  Write("rank0.json");
  Write("old_rank0.json", "");
  Write("rank1.json", "");
  Write("rank2.json", "garbage");
  Write("notes.json", "");
  EXPECT_THAT(Names(), ElementsAre("rank0.json", "rank1.json", "rank2.json"));
}

TEST_F(JobFolder, SaysWhatItHoldsInsteadOfTraces) {
  Write("profile.json", kProfile);
  Write("run/rank0.json");
  EXPECT_THAT(FindJob(root()),
              FailsWith(AllOf(HasSubstr("profile.json is a Kineto"), HasSubstr("--recursive"))));
}

TEST_F(JobFolder, TakesOneFileWhateverItsName) {
  const JobPaths job = *FindJob(Write("recording.bin"));
  EXPECT_FALSE(job.is_folder);
  ASSERT_EQ(job.ranks.size(), 1);
  EXPECT_EQ(job.ranks[0].rank, std::nullopt);
  EXPECT_THAT(FindJob(Write("empty.json", "")), IsOk());
}

TEST_F(JobFolder, RefusesAPathThatIsNoTraceAsAUsageError) {
  EXPECT_THAT(FindJob(root() / "missing"), FailsWith(HasSubstr("No such file")));
  EXPECT_EQ(IdentifyFile(root() / "missing"), Content::kUnreadable);
  const Result<JobPaths> kineto = FindJob(Write("rank0.json", kProfile));
  ASSERT_THAT(kineto, FailsWith(HasSubstr("ExecutionTraceObserver")));
  EXPECT_EQ(kineto.error().fault, Fault::kUsage);
}

TEST_F(JobFolder, FindsJobsAtAnyDepth) {
  Write("b/deep/rank0.json");
  Write("b/deep/rank1.json");
  Write("a/rank0.json", "");
  Write("c/profile.json", kProfile);
  EXPECT_THAT(FindJobFolders(root()), ElementsAre(root() / "a", root() / "b/deep"));
}

TEST_F(JobFolder, FindsALinkedJobOnceAndNothingAboveTheRoot) {
  Write("all/run/rank0.json");
  Write("kept/rank0.json");
  Write("other/rank0.json");
  fs::create_symlink("run", root() / "all/latest");
  fs::create_symlink("../kept", root() / "all/linked");
  fs::create_symlink("..", root() / "all/up");
  fs::create_symlink(".", root() / "all/loop");
  EXPECT_THAT(FindJobFolders(root() / "all"),
              ElementsAre(root() / "all/linked", root() / "all/run"));
}

TEST_F(JobFolder, DoesNotPassOverAJobThatIsStillWrapped) {
  const std::string pointer = "version https://git-lfs.github.com/spec/v1\n";
  Write("lfs/rank0.json.gz", pointer);
  Write("packed/rank0.json.zst", "\x28\xb5\x2f\xfd");
  Write("pictures/plot.png", pointer);
  Write("pictures/.copies/rank0.json");
  Write("pictures.zip", "PK\x03\x04");
  Write("run.zip", "PK\x03\x04");
  fs::create_symlink("gone", root() / "stale");
  EXPECT_THAT(FindJobFolders(root()),
              ElementsAre(root() / "lfs", root() / "packed", root() / "run.zip", root() / "stale"));
  EXPECT_THAT(FindJob(root() / "lfs"), FailsWith(testing::EndsWith("git lfs pull")));
}

TEST_F(JobFolder, KeepsALinkWhoseTargetIsGone) {
  Write("rank0.json");
  fs::create_symlink("gone", root() / "rank1.json");
  EXPECT_THAT(Names(), ElementsAre("rank0.json", "rank1.json"));
}

TEST_F(JobFolder, TakesResourcesFromBesideALinkedTraceButNotThroughALink) {
  fs::create_symlink(Write("store/rank0.json"), root() / "rank0.json");
  const fs::path stored = Write("store/rank0_resources/kernel.py", "").parent_path();
  EXPECT_EQ(Job().ranks.at(0).resources, fs::canonical(stored));
  Write("sent/rank0.json");
  fs::create_symlink(stored, root() / "sent/rank0_resources");
  EXPECT_EQ(FindJob(root() / "sent")->ranks.at(0).resources, std::nullopt);
}

TEST_F(JobFolder, FindsTheRecordingOfAReplayAgain) {
  const fs::path path = Write(ReplayRecordingPath("out", 3));
  EXPECT_EQ(FindJob(path.parent_path())->ranks.at(0).rank, 3);
}

}  // namespace
}  // namespace et
