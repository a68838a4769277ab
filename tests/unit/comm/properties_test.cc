#include <gtest/gtest.h>

#include <algorithm>
#include <tuple>

#include "et/comm/edits.h"
#include "et/job/job.h"
#include "unit/comm/random_jobs.h"

namespace et::jobs {
namespace {

void ExpectRuns(const TestJob& job) {
  const JobMatch match = MatchJob(job);
  ASSERT_TRUE(match.is_runnable) << Lines(match.findings);
  EXPECT_TRUE(RendezvousModel(job, match).RunsToTheEnd());
}

TEST(MatchProperty, ValidJobsAreAcceptedAndRunToTheEnd) {
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    ExpectRuns(Generator(seed).ValidJob());
  }
}

TEST(MatchProperty, WhatIsAcceptedOfDisturbedJobsRunsToTheEnd) {
  unsigned accepted = 0;
  for (unsigned seed = 0; seed < 2 * kSeeds; ++seed) {
    SCOPED_TRACE(seed);
    Generator generator(seed);
    TestJob job = generator.ValidJob();
    generator.Disturb(job);
    const JobMatch match = MatchJob(job);
    EXPECT_NE(match.is_runnable, match.findings.Has(Severity::kError));
    if (!match.is_runnable) continue;
    ++accepted;
    EXPECT_TRUE(RendezvousModel(job, match).RunsToTheEnd());
  }
  EXPECT_GT(accepted, kSeeds / 10);
  EXPECT_LT(accepted, 3 * kSeeds / 2);
}

TEST(MatchProperty, APlantedDeadlockIsFound) {
  for (unsigned seed = 0; seed < kSeeds; seed += 2) {
    SCOPED_TRACE(seed);
    Generator generator(seed);
    TestJob job = generator.ValidJob();
    const int length = 2 + generator.Below(job.size() - 1);
    for (const int rank : World(length)) {
      Append(job, rank, Transfer(kSend, 9, (rank + 1) % length, "0")).tag = 9;
      Append(job, rank, Transfer(kRecv, 9, (rank + length - 1) % length, "0")).tag = 9;
    }
    // Otherwise the deadlock shows as a search that finds no senders.
    const bool receives_from_any = std::ranges::any_of(job, [](const UnpackedLog& rank) {
      return std::ranges::count(rank.collectives, kRecvAnySource, &Collective::kind) > 0;
    });
    const JobMatch match = MatchJob(job);
    ASSERT_FALSE(match.is_runnable);
    if (receives_from_any) continue;
    EXPECT_EQ(match.findings.begin()->rule, Rule::kDeadlock);
    EXPECT_EQ(std::ssize(match.findings.begin()->involves), length);
    EXPECT_FALSE(RendezvousModel(job, match).RunsToTheEnd());
  }
}

TEST(MatchProperty, ShrunkJobsStillMatch) {
  for (unsigned seed = 0; seed < kSeeds; ++seed) {
    const TestJob job = Generator(seed).ValidJob();
    const JobMatch match = MatchJob(job);
    ASSERT_TRUE(match.is_runnable) << seed;
    for (int size = 1; size <= match.world_size; ++size) {
      SCOPED_TRACE(std::to_string(seed) + " shrunk to " + std::to_string(size));
      ExpectRuns(Shrink(job, match, size).ranks);
    }
  }
}

TEST(Shrink, EachKindBecomesWhatTheSmallerGroupWouldIssue) {
  for (const CollectiveKind kind : KindsWithoutTransfers()) {
    for (const int root : {1, 3}) {
      TestJob job = NewJob(4);
      AddCollective(job, World(4), kind, 5, "", root);
      const ShrunkJob shrunk = Shrink(job, MatchJob(job), 2);
      ASSERT_EQ(shrunk.ranks.size(), 2U);
      for (const int rank : World(2)) {
        EXPECT_EQ(ToText(shrunk.ranks[rank].collectives.ToVector().at(0)),
                  ToText(CallAt(kind, 5, {rank, 2}, root == 1 ? 1 : 0)));
      }
    }
  }
}

TEST(Shrink, DropsTransfersWithRanksThatAreGoneAndKeepsWaitPoints) {
  TestJob job = NewJob(3);
  Append(job, 0, Transfer(kRecvAnySource, 4, 0)).waited_after = 2;
  Append(job, 0, Transfer(kSend, 5, 2));
  Append(job, 1, Transfer(kSend, 4, 0));
  Append(job, 2, Transfer(kRecv, 5, 0));
  AddCollective(job, World(3), kBarrier, 0);
  const ShrunkJob shrunk = Shrink(job, MatchJob(job), 2);
  EXPECT_EQ(shrunk.kept[0], (std::vector<bool>{true, false, true}));
  EXPECT_EQ(ToText(shrunk.ranks[0].collectives[0]), "recv of float32[4] from 1");
  EXPECT_EQ(shrunk.ranks[0].collectives[0].waited_after, 1);
}

}  // namespace
}  // namespace et::jobs
