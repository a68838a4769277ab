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
    if [ -e "mark-4.$RANK" ] || [ -e "mark-2.$1" ]; then printf %s "$1" >"mark-1.$RANK"; exit 1; fi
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
  const DryRunEnd end = RunShellRanks({.world_size = 4, .most_processes = 1}, R"(
      echo run >>"runs-$RANK"; [ "$RANK" = 3 ] || receive $((RANK + 1)); send
      echo "$(wc -l <runs-0) $WORLD_SIZE $LOCAL_RANK")");
  EXPECT_FALSE(end.failure);
  EXPECT_EQ(end.output, "2 4 0\n");
}

TEST(DryRun, RanksThatWaitForEachOtherAreLetGo) {
  const DryRunEnd end = RunShellRanks({.world_size = 2}, "receive $((1 - RANK)); send");
  EXPECT_FALSE(end.failure);
  EXPECT_THAT(end.stuck, ::testing::ElementsAre(0, 1));
}

TEST(DryRun, ASenderThatIsLeftOutIsNamed) {
  const DryRunEnd end = RunShellRanks({.world_size = 8, .ranks = {5}}, "receive 4");
  EXPECT_EQ(end.failure.value_or(RankFailed()).rank, 5);
  EXPECT_EQ(end.failure.value_or(RankFailed()).left_out, 4);
}

TEST(DryRun, RanksAreReadAsTheyArePrinted) {
  EXPECT_THAT(*ParseRanks("9, 0-2,4-20:8,1", 21), ::testing::ElementsAre(0, 1, 2, 4, 9, 12, 20));
  for (const char* const list : {"", "3-1", "-1", "0-4:0", "21", "a", "99999999999"}) {
    EXPECT_FALSE(ParseRanks(list, 21).ok()) << list;
  }
}

}  // namespace
}  // namespace et
