#include "et/match/noted_hangs.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <vector>

#include "et/match/hangs_ahead.h"

namespace et {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

// Ranks on one group, each with all-reduces of the given sizes.
class NotedJob {
 public:
  explicit NotedJob(const std::vector<std::vector<std::int64_t>>& sizes) {
    std::vector<int> members;
    for (std::size_t rank = 0; rank < sizes.size(); ++rank) {
      members.push_back(static_cast<int>(rank));
    }
    for (const std::vector<std::int64_t>& own : sizes) {
      CallHistory& rank = ranks.emplace_back();
      rank.groups = {{.name = "0", .members = members}};
      for (const std::int64_t size : own) {
        const int turn = static_cast<int>(rank.calls.size());
        rank.signatures.push_back(
            {.kind = CollectiveKind::kAllReduce, .in_numel = {size}, .group = {.name = "0"}});
        rank.places.push_back({.file = "train.py", .line = static_cast<int>(size)});
        rank.calls.push_back({.signature = turn,
                              .place = turn,
                              .turn = turn,
                              .number = turn,
                              .state = CallState::kEnded});
      }
    }
  }

  void Block(int rank, double idle_s) {
    ranks[rank].calls.back().state = CallState::kBlocked;
    ranks[rank].idle_s = idle_s;
  }

  std::optional<Finding> Hang() const {
    std::vector<const CallHistory*> all;
    for (const CallHistory& rank : ranks) all.push_back(&rank);
    return FindNotedHang(Histories(all));
  }
  Finding FoundHang() const { return Hang().value_or(Finding{.message = "none"}); }

  // As if the ranks were those of a dry run, and waited for each call at once.
  std::optional<Finding> HangAhead() {
    std::vector<const CallHistory*> all;
    for (CallHistory& rank : ranks) {
      for (PastCall& call : rank.calls) call.waited_after = call.turn + 1;
      all.push_back(&rank);
    }
    return FindHangAhead(all);
  }

  std::vector<CallHistory> ranks;
};

TEST(HangAhead, ACallIsMissingOnlyFromARankThatFinishedItsStep) {
  NotedJob job({{4, 8}, {4}, {4, 8}});
  job.ranks[0].has_whole_step = job.ranks[2].has_whole_step = true;
  EXPECT_FALSE(job.HangAhead());
  job.ranks[1].has_whole_step = true;
  EXPECT_EQ(job.HangAhead().value_or(Finding()).place.rank, 1);
  job.ranks[1] = {.is_left_out = true};
  EXPECT_FALSE(job.HangAhead());
}

TEST(HangAhead, AStepMayEndBeforeACallOfOtherCode) {
  NotedJob job({{4, 4}, {4}});
  for (CallHistory& rank : job.ranks) rank.has_whole_step = true;
  EXPECT_TRUE(job.HangAhead());
  job.ranks[1].places[0].line = 40;
  EXPECT_FALSE(job.HangAhead());
}

TEST(HangAhead, TheFirstCallsThatDifferAreNamed) {
  NotedJob job({{4, 8, 16}, {4, 9, 17}});
  EXPECT_THAT(job.HangAhead().value_or(Finding()).message,
              AllOf(HasSubstr("train.py:8"), HasSubstr("train.py:9"),
                    ::testing::Not(HasSubstr("train.py:17"))));
}

TEST(NotedHang, ARankThatIsOnlyBehindIsNotBlamed) {
  NotedJob job({{4, 8}, {4}});
  job.Block(0, 0);
  EXPECT_FALSE(job.Hang());
  job.Block(0, 2);
  EXPECT_FALSE(job.Hang());
  job.ranks[1].idle_s = 2;
  EXPECT_EQ(job.FoundHang().place.rank, 1);
  job.ranks[0].usual_idle_s = 1;
  EXPECT_FALSE(job.Hang());
}

TEST(NotedHang, ARankThatDiedIsNamedWithItsLastCall) {
  NotedJob job({{4, 8}, {4}});
  job.Block(0, 0);
  job.ranks[0].calls.back().has_failed = true;
  EXPECT_THAT(job.FoundHang().message, AllOf(HasSubstr("rank 1 died after"),
                                             HasSubstr("train.py:4: rank 0 waits for rank 1")));
}

TEST(NotedHang, WaitsOnAGpuShowOnlyInWhatWasIssued) {
  NotedJob job({{4, 8, 9}, {4, 8, 9}, {4}});
  for (CallHistory& rank : job.ranks) {
    rank.idle_s = 16;
    for (PastCall& call : rank.calls) call.state = CallState::kUnknown;
  }
  EXPECT_THAT(job.FoundHang().message,
              AllOf(HasSubstr("rank 2 stalled"), HasSubstr("ranks [0, 1] wait for rank 2")));
}

TEST(NotedHang, TwoRanksThatDifferAreBothNamedAndNeitherBlamed) {
  const Finding hang = NotedJob({{4, 8}, {4, 9}}).FoundHang();
  EXPECT_THAT(hang.message, AllOf(HasSubstr("train.py:8"), HasSubstr("train.py:9")));
  EXPECT_FALSE(hang.place.rank);
}

TEST(NotedHang, LinesShowASkipThatLikeCallsHide) {
  NotedJob job({{4, 4, 4, 8}, {4, 4, 4, 8}, {4, 4, 8}});
  for (CallHistory& rank : job.ranks) {
    rank.places[1].line = 20;
    rank.places[2].line = 30;
  }
  job.ranks[2].places[1].line = 30;
  job.ranks[2].places[2].line = 8;
  const Finding hang = job.FoundHang();
  EXPECT_EQ(hang.place.rank, 2);
  EXPECT_THAT(hang.message, AllOf(HasSubstr("train.py:30, where"), HasSubstr("train.py:20")));
}

TEST(NotedHang, TwoGroupsOfTheSameRanksAreToldApart) {
  NotedJob job({{4}, {4}, {4}});
  for (const int rank : {0, 1, 2}) job.Block(rank, 1);
  job.ranks[1].groups[0].name = job.ranks[1].signatures[0].group.name = "1";
  EXPECT_EQ(job.FoundHang().place.rank, 1);
  EXPECT_THAT(job.FoundHang().message, HasSubstr("group [0, 1, 2] (\"1\")"));
}

TEST(NotedHang, ACallThatAllAreInPointsAtTheNetwork) {
  NotedJob job({{4}, {4}});
  for (const int rank : {0, 1}) job.Block(rank, 4);
  EXPECT_FALSE(job.Hang());
  for (const int rank : {0, 1}) job.Block(rank, 8);
  EXPECT_THAT(job.FoundHang().message, HasSubstr("the network"));
}

}  // namespace
}  // namespace et
