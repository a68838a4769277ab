#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "et/replay/prep_comms.h"
#include "support/call_lists.h"
#include "unit/replay/allocation_counter.h"

namespace et {
namespace {

using testing::ElementsAre;
using testing::IsEmpty;

TEST(PrepComms, DecidesEverythingAndAllocatesNoTensor) {
  const std::vector<Collective> calls = {
      {.kind = CollectiveKind::kAllToAllSingle,
       .dtype = DType::kFloat32,
       .in_numel = {30},
       .out_numel = {40},
       .in_splits = {3, 0},
       .in_rows = 3,
       .out_rows = 4},
      {.kind = CollectiveKind::kAllReduce, .in_numel = {1 << 30}, .reduction = Reduction::kMax},
      {.kind = CollectiveKind::kRecvAnySource, .in_numel = {4}}};
  const Assignment pair{.group = 2, .membership = {1, 2}};
  const JobMatch match{.groups = {{{0, 1, 2}}, {{0}}, {{2, 1}}},
                       .ranks = {{{.group = 1}}, {pair, pair, {2, {1, 2}, 0}}}};
  const AllocationCounter allocations;
  const PreparedComms prepared = PrepComms(calls, match, 1);
  EXPECT_EQ(allocations.count(), 0);

  EXPECT_THAT(prepared.groups.at(0).members, IsEmpty()) << "no rank uses it";
  EXPECT_THAT(prepared.groups.at(1).members, ElementsAre(0));
  EXPECT_THAT(prepared.groups.at(2).members, ElementsAre(2, 1));
  ASSERT_EQ(prepared.calls.size(), 3U);
  EXPECT_EQ(prepared.calls[0].group, 2);
  EXPECT_EQ(prepared.calls[0].group_rank(), 1);
  EXPECT_THAT(prepared.calls[0].send_counts, ElementsAre(30, 0));
  EXPECT_THAT(prepared.calls[0].receive_counts, ElementsAre(20, 20));
  EXPECT_EQ(prepared.calls[0].reduction, Reduction::kSum);
  EXPECT_EQ(prepared.calls[1].reduction, Reduction::kMax);
  EXPECT_EQ(prepared.calls[2].collective.peer, 0);
}

// Two ranks send to each other and then receive, and wait only at the end.
std::vector<PreparedComm> PreparedSwap(std::optional<int> batch) {
  jobs::TestJob job = jobs::NewJob(2);
  for (const int rank : {0, 1}) {
    for (const CollectiveKind kind : {CollectiveKind::kSend, CollectiveKind::kRecv}) {
      Collective& call = jobs::Append(job, rank, jobs::Transfer(kind, 4, 1 - rank));
      call.waited_after = 2;
      call.batch = batch;
    }
  }
  const JobMatch match = MatchJob(job);
  PreparedComms prepared = PrepComms(job[0].collectives, match, 0);
  MarkBatches(job, match, 0, prepared.calls);
  return prepared.calls;
}

TEST(PrepComms, KeepsTheTransfersOfABatchTogether) {
  const std::vector<PreparedComm> calls = PreparedSwap(0);
  EXPECT_EQ(calls.at(0).batch, Batch::kContinues);
  EXPECT_EQ(calls.at(1).batch, Batch::kEnds);
  EXPECT_FALSE(calls[0].must_overtake);
}

TEST(PrepComms, MarksTransfersThatWouldDeadlockInOrder) {
  for (const PreparedComm& call : PreparedSwap(std::nullopt)) EXPECT_TRUE(call.must_overtake);
}

}  // namespace
}  // namespace et
