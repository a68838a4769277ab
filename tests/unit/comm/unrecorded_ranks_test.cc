#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "et/comm/unrecorded_ranks.h"
#include "support/call_lists.h"

namespace et {
namespace {

// Four stages, each with two replicas of two ranks.
jobs::TestJob ThreeAxes() {
  using enum CollectiveKind;
  jobs::TestJob job = jobs::NewJob(16);
  jobs::Declare(job, "0", jobs::World(16));
  for (int rank = 4; rank < 16; ++rank) {
    jobs::Append(job, rank, jobs::Transfer(kRecv, 8, rank - 4, "0"));
  }
  const auto exchange = [&](const jobs::Ranks& members, CollectiveKind kind) {
    const std::string name = std::to_string((100 * members[0]) + members[1]);
    jobs::Declare(job, name, members);
    jobs::AddCollective(job, members, kind, 1 + (members[0] / 4), name);
  };
  for (int first = 0; first < 16; first += 4) {
    for (const int i : {0, 1}) exchange({first + (2 * i), first + (2 * i) + 1}, kGather);
    for (const int i : {0, 1}) exchange({first + i, first + i + 2}, kAllReduce);
  }
  for (int rank = 0; rank < 12; ++rank) {
    jobs::Append(job, rank, jobs::Transfer(kSend, 8, rank + 4, "0"));
  }
  return job;
}

FilledJob FillFrom(const jobs::TestJob& job, const jobs::Ranks& recorded) {
  jobs::TestJob some;
  for (const int rank : recorded) some.push_back(job[rank]);
  return AddUnrecordedRanks(some, static_cast<int>(job.size()), {});
}

std::vector<std::string> CallsOnGroups(const jobs::TestJob& job, const JobMatch& match) {
  std::vector<std::string> calls;
  for (const UnpackedLog& rank : job) {
    for (std::size_t i = 0; i < rank.collectives.size(); ++i) {
      calls.push_back(ToText(rank.collectives[i]) +
                      ::testing::PrintToString(match.MembersOf(match.ranks[rank.rank][i])));
    }
  }
  return calls;
}

TEST(LikeRanks, AnyRankOfEachStageGivesTheWholeJob) {
  const jobs::TestJob job = ThreeAxes();
  for (const jobs::Ranks& recorded : {jobs::Ranks{0, 4, 8, 12}, jobs::Ranks{3, 4, 9, 14}}) {
    const FilledJob filled = FillFrom(job, recorded);
    ASSERT_TRUE(filled.match) << jobs::Lines(filled.findings);
    EXPECT_EQ(CallsOnGroups(filled.ranks, filled.match.value_or(JobMatch())),
              CallsOnGroups(job, MatchJob(job)));
  }
}

TEST(LikeRanks, OneStageCannotStandForAPipelineAndIsNotBlamed) {
  const FilledJob filled = FillFrom(ThreeAxes(), {0, 1});
  EXPECT_FALSE(filled.match);
  EXPECT_EQ(jobs::Lines(filled.findings), "");
}

TEST(LikeRanks, RecordedRanksAreStillHeldAgainstEachOther) {
  jobs::TestJob job = ThreeAxes();
  job[2].collectives[1].dtype = DType::kInt64;
  EXPECT_TRUE(FillFrom(job, {0, 2, 4, 8, 12}).findings.Has(Rule::kDTypeDiffers));
}

TEST(LikeRanks, EveryKindOfCallIsFittedToEachPosition) {
  for (const CollectiveKind kind : jobs::KindsWithoutTransfers()) {
    jobs::TestJob job = jobs::NewJob(4);
    jobs::Declare(job, "0", jobs::World(4));
    jobs::AddCollective(job, jobs::World(4), kind, 3, "0");
    for (const jobs::Ranks& recorded : {jobs::Ranks{0}, jobs::Ranks{2}, jobs::Ranks{1, 3}}) {
      EXPECT_TRUE(FillFrom(job, recorded).match) << ToString(kind) << " from " << recorded[0];
    }
  }
}

TEST(RankGrid, AGroupOverTwoAxesMovesAlongTheThird) {
  RankGrid grid(24);
  const jobs::Ranks members = {0, 1, 6, 7, 12, 13, 18, 19};
  grid.AddGroup(members);
  EXPECT_EQ(grid.Move(members, 0, 11), jobs::Ranks({4, 5, 10, 11, 16, 17, 22, 23}));
}

}  // namespace
}  // namespace et
