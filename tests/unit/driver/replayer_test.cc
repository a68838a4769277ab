#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <chrono>
#include <cstdint>
#include <filesystem>
#include <string>
#include <vector>

#include "et/base/files.h"
#include "et/driver/replay_job.h"
#include "et/driver/wire.h"
#include "et/testing/matchers.h"

namespace et {
namespace {

using testing::HasSubstr;

// Replays with a shell script in place of et_replay. It keeps the request and hands back a result.
class ScriptedRanks : public testing::Test {
 protected:
  Result<JobResult> Replay(const std::string& script, const std::string& launcher = "") {
    EXPECT_THAT(WriteAtomically(program_, "#!/bin/sh\n" + script), IsOk());
    EXPECT_THAT(
        WriteAtomically(program_ + ".results", Encode(std::vector<RankResult>{{.finished = true}})),
        IsOk());
    std::filesystem::permissions(program_, std::filesystem::perms::owner_all);
    ProcessReplayer replayer({.program = program_, .launcher = launcher});
    return ReplayJob(*AnalyzeRequest(request_), request_, replayer);
  }

  ReplayRequest Received() const { return *DecodeRequest(*ReadFile(program_ + ".request")); }

  TemporaryFolder folder_ = *TemporaryFolder::Create();
  std::string program_ = folder_.path() / "a $program";
  ReplayRequest request_ = {.path = ET_SOURCE_DIR "/fixtures/mlp_step"};
};

TEST_F(ScriptedRanks, GetTheWholeRequest) {
  request_.job.plan = {.mode = Mode::kCompute, .skipped = {"aten::\xff"}};
  request_.job.limits.nodes = 5000;
  request_.libraries = {"not \xfe UTF-8.so"};
  request_.seed = ~std::uint64_t{0};
  request_.edits.allowed = std::vector<CollectiveKind>();
  request_.timeout = std::chrono::seconds(77);
  const Result<JobResult> result = Replay(
      R"(set -- $ET_SUPERVISOR_LINK; cat /proc/$$/fd/$7 > "$0.request"; cat "$0.results" > /proc/$$/fd/$5)");
  ASSERT_THAT(result, IsOk());
  EXPECT_TRUE(result->finished);
  const ReplayRequest received = Received();
  EXPECT_EQ(received.path, request_.path);
  EXPECT_EQ(received.job.plan.mode, Mode::kCompute);
  EXPECT_EQ(received.job.plan.skipped, request_.job.plan.skipped);
  EXPECT_EQ(received.job.limits.nodes, 5000);
  EXPECT_EQ(received.libraries, request_.libraries);
  EXPECT_EQ(received.seed, request_.seed);
  EXPECT_EQ(received.edits.allowed, request_.edits.allowed);
  EXPECT_EQ(received.timeout, request_.timeout);
  EXPECT_EQ(received.profile.has_value(), false);
}

TEST_F(ScriptedRanks, AnswerThroughAFolderUnderALauncher) {
  const Result<JobResult> result =
      Replay(R"(cp "$2" "$0.request"; cp "$0.results" "${2%/*}/rank-0")", "env A=1");
  ASSERT_THAT(result, IsOk());
  EXPECT_TRUE(result->finished && result->ranks.size() == 1);
  EXPECT_EQ(Received().results_folder.value_or("").parent_path(), std::filesystem::current_path());
  EXPECT_THAT(Replay("echo no nodes $A", "env A=free"), FailsWith(HasSubstr("no nodes free")));
}

TEST(Wire, CarriesGivenGroups) {
  ReplayRequest request;
  request.job.groups[7] = {.by_node = {{12, {1, 7}}}, .in_order = {{7}, {}}};
  const GivenRank received = DecodeRequest(Encode(request))->job.groups.at(7);
  EXPECT_EQ(received.by_node, request.job.groups[7].by_node);
  EXPECT_EQ(received.in_order, request.job.groups[7].in_order);
}

}  // namespace
}  // namespace et
