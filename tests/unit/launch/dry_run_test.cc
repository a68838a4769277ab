#include "et/launch/dry_run.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>

#include "et/base/files.h"

namespace et {
namespace {

// Shell functions that use the MessageLog as a rank does.
constexpr std::string_view kRankScript = R"(
cd "$1"
send() { touch "from-$RANK.m"; }
receive() {
  [ -e "from-$1.m" ] && return
  echo "$1 m" >"draft-$RANK" && mv "draft-$RANK" "mark-0.$RANK"
  until [ -e "from-$1.m" ]; do
    [ -e "mark-3.$RANK" ] && exit 1
    if [ -e "mark-4.$RANK" ] || [ -e "mark-2.$1" ]; then touch "mark-1.$RANK"; exit 1; fi
    sleep 0.01
  done
  rm "mark-0.$RANK"
}
)";

DryRunEnd RunShellRanks(DryRunRequest request, const std::string& body) {
  request.allows_writes = true;  // The script names the log's files by relative paths.
  const auto temporary = TemporaryFolder::Create();
  const DryRunFolders folders(canonical(temporary->path()), canonical(temporary->path()) / "out");
  create_directory(folders.output);
  return *RunRanksAlone(request, {"sh", "-c", std::string(kRankScript) + body, "sh", folders.log},
                        ProcessEnvironment(), folders, "");
}

TEST(DryRun, ARankThatWaitsMakesRoomAndIsRunAgain) {
  std::string output;
  const auto show = [&](std::string_view line) { output += line; };
  const DryRunEnd end = RunShellRanks({.world_size = 4, .most_processes = 1, .on_output = show}, R"(
      echo start
      echo run >>"runs-$RANK"; [ "$RANK" = 3 ] || receive $((RANK + 1)); send
      echo "$(wc -l <runs-0) $WORLD_SIZE $LOCAL_RANK")");
  EXPECT_FALSE(end.failure);
  EXPECT_EQ(output, "start\n2 4 0\n");
}

TEST(DryRun, RanksThatWaitForEachOtherAreLetGo) {
  const DryRunEnd end = RunShellRanks({.world_size = 2}, "receive $((1 - RANK)); send");
  EXPECT_FALSE(end.failure);
  EXPECT_THAT(end.stuck, ::testing::ElementsAre(0, 1));
}

TEST(DryRun, ASenderThatIsLeftOutIsRunIfItIsNeeded) {
  std::string output;
  const auto show = [&](std::string_view line) { output += line; };
  const DryRunEnd end = RunShellRanks({.world_size = 8, .ranks = {5}, .on_output = show}, R"(
      send; [ "$RANK" = 4 ] && sleep 600; receive 4; ls from-*)");
  EXPECT_FALSE(end.failure);
  EXPECT_EQ(output, "from-4.m\nfrom-5.m\n");
}

TEST(DryRun, ARankThatEndsNoStepIsReported) {
  std::vector<SlowRank> reports;
  RunShellRanks({.on_slow_rank = [&](const SlowRank& slow) { reports.push_back(slow); },
                 .slow_after = std::chrono::seconds(1)},
                "printf '2 train.py:7' >draft; mv draft mark-6.0; sleep 1.8");
  ASSERT_FALSE(reports.empty());
  EXPECT_EQ(reports.front().step, 3);
  EXPECT_EQ(reports.front().place, "train.py:7");
}

TEST(DryRun, SlurmsTasksShareTheRanks) {
  EXPECT_FALSE(FindDryRunTask({{"SLURM_NTASKS", "4"}, {"SLURM_PROCID", "0"}}));  // A batch script.
  const auto share = [](const Environment& variables) {
    return FindDryRunTask(variables).value_or(DryRunTask{.index = 9}).ShareOf(5);
  };
  EXPECT_THAT(share({{"SLURM_STEP_NUM_TASKS", "2"}, {"SLURM_PROCID", "1"}}),
              ::testing::ElementsAre(1, 3));
  // The tasks of an array may be a sweep of different jobs, so each runs all that it is told to.
  EXPECT_THAT(share({{"SLURM_ARRAY_JOB_ID", "7"}}), ::testing::SizeIs(5));
}

TEST(DryRun, RanksAreReadAsTheyArePrinted) {
  EXPECT_THAT(*ParseRanks("9, 0-2,4-20:8,1", 21), ::testing::ElementsAre(0, 1, 2, 4, 9, 12, 20));
  for (const char* const list : {"", "3-1", "-1", "0-4:0", "21", "a", "99999999999"}) {
    EXPECT_FALSE(ParseRanks(list, 21).ok()) << list;
  }
}

}  // namespace
}  // namespace et
