
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <optional>
#include <string>
#include <vector>

#include "et/comm/hangs.h"
#include "support/call_lists.h"

namespace et::jobs {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;

// Ranks on one group, each with all-reduces of the given sizes.
class NotedJob {
 public:
  struct Rank {
    std::vector<DeclaredGroup> groups;
    std::vector<Collective> calls;
    LogNotes notes;
    bool is_left_out = false;
  };

  explicit NotedJob(const std::vector<Sizes>& sizes) {
    const auto count = static_cast<int>(sizes.size());
    for (const Sizes& own : sizes) {
      Rank& rank = ranks.emplace_back();
      rank.groups = {{.name = "0", .members = World(count)}};
      rank.notes.world_size = count;
      for (const std::int64_t size : own) {
        const auto turn = static_cast<int>(rank.calls.size());
        Collective& call = rank.calls.emplace_back(CallAt(CollectiveKind::kAllReduce, size));
        call.group.name = "0";
        call.state = CallState::kEnded;
        call.waited_after = turn + 1;
        rank.notes.places.push_back({.file = "train.py", .line = static_cast<int>(size)});
        rank.notes.calls.push_back({.place = turn, .turn = turn, .number = turn});
      }
    }
  }

  void Block(int rank, double idle_s) {
    ranks[rank].calls.back().state = CallState::kBlocked;
    ranks[rank].notes.idle_s = idle_s;
  }

  std::optional<Finding> Hang() const { return Ask(FindNotedHang); }
  Finding FoundHang() const { return Hang().value_or(Finding{.message = "none"}); }
  // As if the ranks were those of a dry run.
  std::optional<Finding> HangAhead() const { return Ask(FindHangAhead); }

  std::vector<Rank> ranks;

 private:
  std::optional<Finding> Ask(std::optional<Finding> (*find)(const Exchanges&)) const {
    std::vector<CallLog> logs;
    for (const Rank& rank : ranks) {
      logs.push_back({static_cast<int>(logs.size()), rank.groups, rank.calls,
                      rank.is_left_out ? std::nullopt : std::optional(rank.notes),
                      rank.is_left_out});
    }
    return find(Exchanges(logs, MatchByNames(logs)));
  }
};

TEST(NotedHang, ARankThatRaisesAfterStandingInAnUnseenWaitHasHung) {
  NotedJob job({{4, 8}, {4}});
  job.ranks[0].calls.back().state = CallState::kInFlight;
  job.ranks[0].notes.is_closed = true;
  EXPECT_FALSE(job.Hang());
  job.ranks[0].notes.idle_s = job.ranks[1].notes.idle_s = 8;
  EXPECT_EQ(job.FoundHang().place.rank, 1);
  job.ranks[0].notes.has_exited = true;
  EXPECT_FALSE(job.Hang());
}

TEST(HangAhead, ACallIsMissingOnlyFromARankThatFinishedItsStep) {
  NotedJob job({{4, 8}, {4}, {4, 8}});
  job.ranks[0].notes.has_whole_step = job.ranks[2].notes.has_whole_step = true;
  EXPECT_FALSE(job.HangAhead());
  job.ranks[1].notes.has_whole_step = true;
  EXPECT_EQ(job.HangAhead().value_or(Finding()).place.rank, 1);
  job.ranks[1] = {.is_left_out = true};
  EXPECT_FALSE(job.HangAhead());
}

TEST(HangAhead, AStepMayEndBeforeACallOfOtherCode) {
  NotedJob job({{4, 4}, {4}});
  for (NotedJob::Rank& rank : job.ranks) rank.notes.has_whole_step = true;
  EXPECT_TRUE(job.HangAhead());
  job.ranks[1].notes.places[0].line = 40;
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
  job.ranks[1].notes.idle_s = 2;
  EXPECT_EQ(job.FoundHang().place.rank, 1);
  job.ranks[0].notes.usual_idle_s = 1;
  EXPECT_FALSE(job.Hang());
}

TEST(NotedHang, ARankThatDiedIsNamedWithItsLastCall) {
  NotedJob job({{4, 8}, {4}});
  job.Block(0, 0);
  job.ranks[0].notes.calls.back().has_failed = true;
  EXPECT_THAT(job.FoundHang().message, AllOf(HasSubstr("rank 1 died after"),
                                             HasSubstr("train.py:4: rank 0 waits for rank 1")));
}

TEST(NotedHang, WaitsOnAGpuShowOnlyInWhatWasIssued) {
  NotedJob job({{4, 8, 9}, {4, 8, 9}, {4}});
  for (NotedJob::Rank& rank : job.ranks) {
    rank.notes.idle_s = 16;
    for (Collective& call : rank.calls) call.state = CallState::kUnknown;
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
  for (NotedJob::Rank& rank : job.ranks) {
    rank.notes.places[1].line = 20;
    rank.notes.places[2].line = 30;
  }
  job.ranks[2].notes.places[1].line = 30;
  job.ranks[2].notes.places[2].line = 8;
  const Finding hang = job.FoundHang();
  EXPECT_EQ(hang.place.rank, 2);
  EXPECT_THAT(hang.message, AllOf(HasSubstr("train.py:30, where"), HasSubstr("train.py:20")));
}

TEST(NotedHang, TwoGroupsOfTheSameRanksAreToldApart) {
  NotedJob job({{4}, {4}, {4}});
  for (const int rank : {0, 1, 2}) job.Block(rank, 1);
  job.ranks[1].groups[0].name = job.ranks[1].calls[0].group.name = "1";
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
}  // namespace et::jobs
