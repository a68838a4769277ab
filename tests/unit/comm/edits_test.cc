#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "et/comm/edits.h"
#include "et/job/job.h"
#include "et/testing/matchers.h"
#include "support/call_lists.h"

namespace et::jobs {
namespace {

using enum CollectiveKind;
using ::testing::Each;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

Result<EditedComms> Edit(const TestJob& job, const CommEdits& edits) {
  return EditComms(job, MatchJob(job), edits);
}

TestJob ThreeRanks() {
  TestJob job = NewJob(3);
  Declare(job, "all", World(3));
  Declare(job, "pair", {0, 1});
  AddCollective(job, {0, 1}, kBroadcast, 4, "pair");
  AddCollective(job, World(3), kAllReduce, 4, "all");
  AddCollective(job, World(3), kAllToAllSingle, 3, "all");
  return job;
}

TEST(Edits, KeepOnlyTheAllowedKinds) {
  const EditedComms edited = *Edit(ThreeRanks(), {.allowed = {{kAllReduce}}});
  EXPECT_THAT(edited.kept[0], ElementsAre(false, true, false));
  EXPECT_THAT(edited.kept[2], ElementsAre(true, false));
  EXPECT_EQ(edited.ranks[0].collectives.ToVector().at(0).kind, kAllReduce);
}

TEST(Edits, DropACallWhosePartnersArePastTheLimit) {
  const EditedComms edited = *Edit(ThreeRanks(), {.most_calls = 2});
  EXPECT_THAT(edited.kept[0], ElementsAre(true, true, false));
  EXPECT_THAT(edited.kept[2], ElementsAre(true, false));
}

TEST(Edits, DropASendWithItsReceive) {
  TestJob job = NewJob(2);
  Append(job, 0, Transfer(kSend, 4, 1));
  Append(job, 1, Transfer(kRecv, 4, 0));
  EXPECT_THAT(Edit(job, {.allowed = {{kSend}}})->kept, Each(ElementsAre(false)));
}

TEST(Edits, EvenOutSplitsAndKeepTheTotal) {
  const EditedComms edited = *Edit(ThreeRanks(), {.evens_splits = true});
  for (const CallLog& rank : edited.ranks) {
    EXPECT_THAT(rank.collectives.back().in_splits, ElementsAre(18, 18, 18));
    EXPECT_THAT(rank.collectives.back().out_numel, ElementsAre(54));
  }
}

TEST(Edits, RefuseToBlockCallsThatOnlyWorkOverlapped) {
  TestJob job = NewJob(2);
  Declare(job, "a", World(2));
  Declare(job, "b", World(2));
  AddCollective(job, World(2), kAllReduce, 4, "a");
  AddCollective(job, World(2), kAllReduce, 8, "b");
  for (UnpackedLog& rank : job) {
    for (Collective& call : rank.collectives) call.waited_after = 2;
  }
  EXPECT_THAT(Edit(job, {.blocks = true}), IsOk());
  std::swap(job[1].collectives[0], job[1].collectives[1]);
  EXPECT_THAT(Edit(job, {}), IsOk());
  EXPECT_THAT(Edit(job, {.blocks = true}), FailsWith(HasSubstr("cannot run one at a time")));
}

}  // namespace
}  // namespace et::jobs
