#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "et/base/files.h"
#include "et/comm/job_match.h"
#include "et/job/job.h"
#include "support/call_lists.h"

namespace et::jobs {
namespace {

using enum CollectiveKind;
using ::testing::HasSubstr;
using ::testing::StartsWith;

// The group of one call, and how it is known: "0 2 recorded".
std::string GroupOf(const JobMatch& match, int rank, int call = 0) {
  const Assignment& assignment = match.ranks.at(rank).at(call);
  std::string text;
  for (const int member : match.MembersOf(assignment)) text += std::to_string(member) + " ";
  return text + std::string(ToString(assignment.source));
}

JobMatch Accepted(const TestJob& job, const GivenGroups& given = {}) {
  JobMatch match = MatchJob(job, given);
  EXPECT_TRUE(match.is_runnable);
  EXPECT_EQ(Lines(match.findings), "");
  return match;
}

// Expects one finding, whose line starts with `start` and holds `fact`.
Finding ExpectRejected(const TestJob& job, const std::string& start, const std::string& fact) {
  const JobMatch match = MatchJob(job);
  EXPECT_FALSE(match.is_runnable);
  EXPECT_EQ(match.findings.size(), 1U) << Lines(match.findings);
  EXPECT_THAT(Lines(match.findings), StartsWith(start));
  EXPECT_THAT(Lines(match.findings), HasSubstr(fact));
  return match.findings.empty() ? Finding() : *match.findings.begin();
}

// A job with one collective of 4 elements on the group "w" of all ranks.
TestJob WorldJob(int size, CollectiveKind kind = kAllReduce) {
  TestJob job = NewJob(size);
  Declare(job, "w", World(size));
  AddCollective(job, World(size), kind, 4, "w");
  return job;
}

Collective& First(TestJob& job, int rank) { return job[rank].collectives.front(); }

void Resize(Collective& call, std::int64_t numel) { call.in_numel = call.out_numel = {numel}; }

// Four ranks in two rows and two columns.
TestJob Grid() {
  TestJob job = NewJob(4);
  Declare(job, "row", {0, 1});
  Declare(job, "row", {2, 3});
  Declare(job, "column", {0, 2});
  Declare(job, "column", {1, 3});
  return job;
}

TEST(Groups, OneNameMayHaveOtherMembersOnOtherRanks) {
  TestJob job = Grid();
  AddCollective(job, {0, 2}, kAllReduce, 4, "column");
  AddCollective(job, {1, 3}, kBroadcast, 5, "column");
  const JobMatch match = Accepted(job);
  EXPECT_EQ(GroupOf(match, 2), "0 2 recorded");
  EXPECT_EQ(GroupOf(match, 1), "1 3 recorded");
  EXPECT_EQ(match.ranks[2][0].membership.position, 1);
}

TEST(Groups, KeepTheOrderOfTheirTable) {
  TestJob job = NewJob(3);
  Declare(job, "g", {2, 0});
  AddCollective(job, {2, 0}, kGather, 4, "g");
  EXPECT_EQ(GroupOf(Accepted(job), 0), "2 0 recorded");
}

TEST(Groups, AreRebuiltFromStartStrideAndSize) {
  TestJob job = NewJob(4);
  AddCollective(job, {1, 3}, kAllReduce, 4);
  First(job, 1).group = First(job, 3).group = {.name = "7", .size = 2, .start = 1, .stride = 2};
  EXPECT_EQ(GroupOf(Accepted(job), 3), "1 3 recorded");
}

TEST(Groups, AreRebuiltFromAnotherRanksTable) {
  TestJob job = Grid();
  job[2].groups.clear();
  AddCollective(job, {0, 2}, kAllReduce, 4, "column");
  EXPECT_EQ(GroupOf(Accepted(job), 2), "0 2 recorded");
}

TEST(Groups, MadeAfterTheRecordingBeganAreTheRanksThatNameThem) {
  TestJob job = Grid();
  AddCollective(job, {0, 1, 3}, kAllGather, 4, "late");
  EXPECT_EQ(GroupOf(Accepted(job), 3), "0 1 3 recorded");
}

TEST(Groups, DefaultAndOneMemberGroupsNeedNoTable) {
  TestJob job = NewJob(2);
  AddCollective(job, {0, 1}, kBarrier, 0, "0");
  Append(job, 1, CallAt(kAllReduce, 4)).group = {.name = "own", .size = 1};
  const JobMatch match = Accepted(job);
  EXPECT_EQ(GroupOf(match, 1, 0), "0 1 recorded");
  EXPECT_EQ(GroupOf(match, 1, 1), "1 recorded");
}

TEST(Groups, NamesakesAreSeparateCommunicators) {
  TestJob job = NewJob(2);
  Declare(job, "a", {0, 1});
  Declare(job, "b", {0, 1});
  AddCollective(job, {0, 1}, kAllReduce, 4, "a");
  AddCollective(job, {0, 1}, kBroadcast, 5, "b");
  std::swap(job[1].collectives[0], job[1].collectives[1]);
  ExpectRejected(job, "error MATCH-010", "rank 0 waits for rank 1");

  First(job, 1).waited_after = 2;
  const JobMatch match = Accepted(job);
  EXPECT_EQ(match.ranks[0][0].group, match.ranks[1][1].group);
  EXPECT_EQ(match.groups[match.ranks[0][0].group].name, "a");
  EXPECT_EQ(match.groups[match.ranks[0][1].group].name, "b");
}

TEST(Groups, OldRecordsWithOnlyAPointerAreInferred) {
  TestJob job = NewJob(4);
  AddCollective(job, {0, 2}, kAllReduce, 4);
  AddCollective(job, {1, 3}, kAllReduce, 5);
  for (const int rank : World(4)) {
    First(job, rank).group = {.address = 0x1000 + rank, .size = 2, .own_position = rank / 2};
  }
  const JobMatch match = Accepted(job);
  EXPECT_EQ(GroupOf(match, 0), "0 2 inferred");
  EXPECT_EQ(GroupOf(match, 3), "1 3 inferred");
}

TEST(Inference, FindsTheOnlyGroupsThatFit) {
  TestJob job = Grid();
  AddCollective(job, {0, 2}, kAllReduce, 4);
  AddCollective(job, {1, 3}, kAllReduce, 5);
  AddCollective(job, World(4), kAllGatherIntoTensor, 6);
  const JobMatch match = Accepted(job);
  EXPECT_EQ(GroupOf(match, 0), "0 2 inferred");
  EXPECT_EQ(GroupOf(match, 3), "1 3 inferred");
  EXPECT_EQ(GroupOf(match, 3, 1), "0 1 2 3 inferred");
}

TEST(Inference, TellsGroupsApartByAllToAllSizes) {
  TestJob job = Grid();
  AddCollective(job, {0, 2}, kAllToAll, 4);
  AddCollective(job, {1, 3}, kAllToAll, 5);
  EXPECT_EQ(GroupOf(Accepted(job), 1), "1 3 inferred");
}

TEST(Inference, AllowsAsynchronousCallsInAnotherOrderAcrossGroups) {
  TestJob job = NewJob(3);
  Declare(job, "pair", {0, 1});
  AddCollective(job, {0, 1}, kAllReduce, 4);
  AddCollective(job, World(3), kAllReduce, 5);
  std::swap(job[1].collectives[0], job[1].collectives[1]);
  EXPECT_FALSE(MatchJob(job).is_runnable);

  First(job, 1).waited_after = 2;
  const JobMatch match = Accepted(job);
  EXPECT_EQ(GroupOf(match, 1, 0), "0 1 2 inferred");
  EXPECT_EQ(GroupOf(match, 1, 1), "0 1 inferred");
}

TEST(Inference, FindsTheSenderOfEachReceiveFromAnySource) {
  TestJob job = NewJob(3);
  Append(job, 0, Transfer(kRecvAnySource, 7, 0));
  Append(job, 0, Transfer(kRecvAnySource, 6, 0));
  Append(job, 1, Transfer(kSend, 6, 0));
  Append(job, 2, Transfer(kSend, 7, 0));
  const JobMatch match = Accepted(job);
  EXPECT_EQ(match.ranks[0][0].peer, 2);
  EXPECT_EQ(match.ranks[0][1].peer, 1);
}

TEST(Inference, StaysWithinItsBudgetOnALongAmbiguousJob) {
  TestJob job = Grid();
  for (int i = 0; i < 500; ++i) AddCollective(job, World(4), kAllReduce, 4);
  const JobMatch match = MatchJob(job);
  EXPECT_TRUE(match.is_runnable);
  EXPECT_THAT(GroupOf(match, 3, 499), HasSubstr("ambiguous"));
}

TEST(Match012, WarnsWithASecondGroupThatFits) {
  TestJob job = Grid();
  AddCollective(job, World(4), kAllGatherIntoTensor, 4);
  AddCollective(job, {0, 1}, kAllGatherIntoTensor, 4);
  AddCollective(job, {2, 3}, kAllGatherIntoTensor, 4);
  const JobMatch match = MatchJob(job);
  EXPECT_TRUE(match.is_runnable);
  EXPECT_EQ(GroupOf(match, 0, 0), "0 1 2 3 inferred");
  EXPECT_THAT(GroupOf(match, 0, 1), HasSubstr("ambiguous"));
  for (const char* const fact : {"warning MATCH-012", "node 1)", "[0, 1]", "[0, 2]", "fits too"}) {
    EXPECT_THAT(Lines(match.findings), HasSubstr(fact));
  }
}

TEST(Match012, AcceptsWhatGivenGroupsSettle) {
  TestJob job = Grid();
  AddCollective(job, World(4), kAllReduce, 4);
  const JobMatch match =
      Accepted(job, {{0, {.by_node = {{0, {0, 2}}}}}, {1, {.in_order = {{1, 3}}}}});
  EXPECT_EQ(GroupOf(match, 0), "0 2 given");
  EXPECT_EQ(GroupOf(match, 1), "1 3 given");
  EXPECT_EQ(GroupOf(match, 2), "0 2 inferred");
}

TEST(Match013, WarnsOnlyWhereNothingButAOneMemberGroupFits) {
  TestJob job = NewJob(2);
  Declare(job, "own", {0});
  Declare(job, "own", {1});
  AddCollective(job, {0, 1}, kAllReduce, 4);
  EXPECT_FALSE(MatchJob(job).findings.Has(Rule::kOneMemberFit));
  EXPECT_EQ(GroupOf(MatchJob(job), 0), "0 1 ambiguous");

  Append(job, 1, CallAt(kAllReduce, 5));
  const JobMatch match = MatchJob(job);
  EXPECT_TRUE(match.is_runnable);
  EXPECT_THAT(Lines(match.findings), HasSubstr("rank 1: node 101: warning MATCH-013"));
}

TEST(Match011, RejectsACallThatNoGroupExplainsAndNamesItsRank) {
  TestJob job = NewJob(6);
  Declare(job, "low", {0, 1, 2});
  Declare(job, "high", {3, 4, 5});
  AddCollective(job, World(6), kAllReduce, 4);
  Resize(First(job, 4), 9);
  ExpectRejected(job, "rank 4: node 400: error MATCH-011",
                 "rank 4 has no partner for all_reduce of float32[9]");
}

TEST(Match011, RejectsAnExtraCallAndShowsWhereRanksAreStuck) {
  TestJob job = Grid();
  AddCollective(job, World(4), kAllReduce, 4);
  Append(job, 3, CallAt(kAllReduce, 4));
  const Finding finding = ExpectRejected(job, "rank 3: ", "rank 3 is stuck at all_reduce");
  EXPECT_EQ(finding.rule, Rule::kNoGroupFits);
  EXPECT_EQ(finding.involves.size(), 4U);
}

TEST(Agreement, AcceptsEveryKindNamedOrNot) {
  for (const CollectiveKind kind : KindsWithoutTransfers()) {
    SCOPED_TRACE(ToString(kind));
    TestJob job = WorldJob(3, kind);
    AddCollective(job, World(3), kind, 5, "", /*root=*/2);
    EXPECT_EQ(GroupOf(Accepted(job), 1, 1), "0 1 2 inferred");
  }
}

TEST(Match001, RejectsTheTableThatDiffers) {
  TestJob job = WorldJob(3);
  job[1].groups[0].members = {1, 0, 2};
  ExpectRejected(job, "rank 1: error MATCH-001", "[1, 0, 2] on rank 1");
}

TEST(Match002, RejectsAnotherKind) {
  TestJob job = WorldJob(3);
  First(job, 0).kind = kAllReduceCoalesced;
  ExpectRejected(job, "rank 0: node 0: error MATCH-002", "but rank 0 has all_reduce_coalesced");
}

TEST(Match003, RejectsAnotherDType) {
  TestJob job = WorldJob(3);
  First(job, 1).dtype = DType::kInt32;
  ExpectRejected(job, "rank 1: node 100: error MATCH-003", "int32[4]");
}

TEST(Match003, RejectsAnotherDTypeLaterInACoalescedCall) {
  TestJob job = NewJob(3);
  AddCollective(job, World(3), kAllGatherIntoTensorCoalesced, 4);
  for (const int rank : World(3)) First(job, rank).SetDTypes({DType::kFloat32, DType::kInt64});
  EXPECT_THAT(GroupOf(Accepted(job), 1, 0), ::testing::StartsWith("0 1 2"));
  First(job, 1).SetDTypes({DType::kFloat32, DType::kInt32});
  ExpectRejected(job, "rank 1: node 100: error MATCH-003", "int32[5]");
}

TEST(Match004, RejectsAnotherSize) {
  TestJob job = WorldJob(3);
  Resize(First(job, 2), 5);
  ExpectRejected(job, "rank 2: node 200: error MATCH-004", "float32[4] (node 0) but rank 2");
}

TEST(Match004, NamesBothSidesOfATie) {
  TestJob job = WorldJob(2);
  Resize(First(job, 1), 5);
  const Finding finding = ExpectRejected(job, "error MATCH-004", "float32[5]");
  EXPECT_TRUE(finding.involves == (std::vector<Place>{{0, 0}, {1, 100}}));
}

TEST(Match005, RejectsAnotherRoot) {
  TestJob job = WorldJob(3, kBroadcast);
  First(job, 1).root = 2;
  ExpectRejected(job, "rank 1: node 100: error MATCH-005", "with root 2");
}

TEST(Match006, RejectsAMissingCollective) {
  TestJob job = WorldJob(3);
  job[1].collectives.clear();
  ExpectRejected(job, "rank 1: error MATCH-006", "rank 1 has none");
}

TEST(Match006, RejectsAnExtraCollective) {
  TestJob job = WorldJob(3);
  Append(job, 2, First(job, 2));
  ExpectRejected(job, "rank 2: node 201: error MATCH-006", "1 collective but rank 2 issues 2");
}

TEST(Match007, RejectsAnotherOrder) {
  TestJob job = WorldJob(3);
  AddCollective(job, World(3), kBroadcast, 5, "w");
  Accepted(job);
  std::swap(job[2].collectives[0], job[2].collectives[1]);
  ExpectRejected(job, "rank 2: node 201: error MATCH-007", "collective 1 is out of order");
}

TEST(Match008, RejectsOnePairWithoutBlamingEitherSide) {
  TestJob job = WorldJob(3, kAllToAll);
  First(job, 0).in_numel[2] = 9;
  ExpectRejected(job, "error MATCH-008", "sends 9 elements to rank 2 (node 200), which expects 8");
}

TEST(Match008, RejectsTheRankThatIsInEveryBadPair) {
  TestJob job = WorldJob(3, kAllToAllSingle);
  std::swap(First(job, 1).in_splits[0], First(job, 1).in_splits[2]);
  ExpectRejected(job, "rank 1: node 100: error MATCH-008", "all_to_all_single");
}

TEST(Match009, AcceptsOnlyAReceiveOfTheSameSizeAndTag) {
  TestJob job = NewJob(2);
  Append(job, 0, Transfer(kSend, 4, 1));
  ExpectRejected(job, "error MATCH-009", "rank 0 has 1 send for rank 1, which has 0 receives");
  Collective& receive = Append(job, 1, Transfer(kRecv, 5, 0));
  ExpectRejected(job, "error MATCH-009", "recv of float32[5] from 0");
  Resize(receive, 4);
  Accepted(job);
  receive.tag = 3;
  EXPECT_TRUE(MatchJob(job).findings.Has(Rule::kUnmatchedTransfer));
}

TEST(Match014, AcceptsOnlyOneReduction) {
  TestJob job = WorldJob(3);
  First(job, 0).reduction = Reduction::kSum;
  Accepted(job);
  First(job, 1).reduction = Reduction::kMax;
  ExpectRejected(job, "rank 1: node 100: error MATCH-014", "(max)");
}

// Each member sends to the next, and only then receives from the one before.
void AddRing(TestJob& job, const Ranks& ring) {
  for (std::size_t i = 0; i < ring.size(); ++i) {
    Append(job, ring[i], Transfer(kSend, 4, ring[(i + 1) % ring.size()]));
    Append(job, ring[i], Transfer(kRecv, 4, ring[(i + ring.size() - 1) % ring.size()]));
  }
}

TEST(Match010, AcceptsARingOnceOneSendDoesNotBlock) {
  TestJob job = NewJob(3);
  AddRing(job, {0, 1, 2});
  ExpectRejected(job, "error MATCH-010", "rank 2 waits for rank 0 in send");
  First(job, 1).waited_after = 2;
  Accepted(job);
}

TEST(Match010, RejectsWithTheShortestCycleAndNoBystander) {
  TestJob job = NewJob(8);
  AddRing(job, {1, 2, 3, 4});
  AddRing(job, {5, 6, 7});
  AddCollective(job, World(8), kBarrier, 0);
  const Finding finding = ExpectRejected(job, "error MATCH-010", "rank 5 waits for rank 6");
  EXPECT_TRUE(finding.involves == (std::vector<Place>{{5, 500}, {6, 600}, {7, 700}}));
}

TEST(Comm002, RejectsANameThatNoOtherRankKnows) {
  TestJob job = WorldJob(3);
  First(job, 1).group.name = "stray";
  ExpectRejected(job, "rank 1: node 100: error COMM-002", "\"stray\"");
}

TEST(Comm003, AcceptsOnlyPeersWithinTheGroup) {
  TestJob job = Grid();
  Append(job, 1, Transfer(kSend, 4, 1, "column"));
  Append(job, 3, Transfer(kRecv, 4, 0, "column"));
  Accepted(job);
  First(job, 1).peer = 3;
  ExpectRejected(job, "rank 1: node 100: error COMM-003", "peer 3 is outside");
}

TEST(Comm004, AcceptsRootsUpToTheLastRank) {
  TestJob job = NewJob(3);
  AddCollective(job, World(3), kBroadcast, 4, "", /*root=*/2);
  Accepted(job);
  First(job, 0).root = 3;
  ExpectRejected(job, "rank 0: node 0: error COMM-004", "root 3 is outside");
}

TEST(Comm005, RejectsSplitsThatDoNotAddUp) {
  TestJob job = WorldJob(2, kAllToAllSingle);
  ++First(job, 1).out_splits[0];
  ExpectRejected(job, "rank 1: node 100: error COMM-005", "add up to 17");
}

TEST(Comm006, RejectsAnOutputThatDoesNotFitTheGroup) {
  TestJob job = WorldJob(3, kAllGatherIntoTensor);
  First(job, 2).out_numel = {8};
  ExpectRejected(job, "rank 2: node 200: error COMM-006", "outputs of [8]");
}

TEST(Comm009, RejectsARecordThatContradictsItsGroup) {
  const std::vector<std::pair<RecordedGroup, std::string>> cases = {
      {{.name = "w", .size = 2}, "gives a group of 2"},
      {{.name = "w", .own_position = 0}, "recorded as member 0"},
      {{.name = "w", .size = 2, .start = 1, .stride = 1}, "but the table has [0, 1, 2]"},
      {{.size = 2, .start = 1, .stride = 2}, "past the job's last rank"},
      {{.size = 2, .start = 0, .stride = 2}, "not a member of its group [0, 2]"}};
  for (const auto& [group, fact] : cases) {
    TestJob job = WorldJob(3);
    First(job, 1).group = {.name = "w", .size = 3, .start = 0, .stride = 1, .own_position = 1};
    Accepted(job);
    First(job, 1).group = group;
    ExpectRejected(job, "rank 1: node 100: error COMM-009", fact);
  }
}

TEST(Comm009, RejectsATableThatCannotBeThisRanks) {
  for (const Ranks& members : {Ranks{0, 2}, Ranks{1, 1}, Ranks{1, 3}, Ranks{-1, 1}}) {
    TestJob job = WorldJob(3);
    job[1].groups.push_back({.name = "odd", .members = members});
    ExpectRejected(job, "rank 1: error COMM-009", "cannot be for rank 1 of 3");
  }
}

TEST(MatchAlone, GoesAsFarAsOneRanksRecords) {
  TestJob job = Grid();
  AddCollective(job, {1, 3}, kAllReduce, 4, "column");
  AddCollective(job, World(4), kAllGather, 4);
  AddCollective(job, World(4), kAllReduce, 4);
  Append(job, 3, Transfer(kRecvAnySource, 4, 0, "row"));
  const JobMatch match = MatchAlone(job[3].Pack(), 4);
  EXPECT_TRUE(match.is_runnable);
  EXPECT_EQ(GroupOf(match, 0, 0), "1 3 recorded");
  EXPECT_EQ(GroupOf(match, 0, 1), "0 1 2 3 inferred");
  EXPECT_THAT(GroupOf(match, 0, 2), HasSubstr("ambiguous"));
  EXPECT_EQ(match.ranks[0][3].peer, 0);

  First(job, 3).out_numel = {5};
  EXPECT_FALSE(MatchAlone(job[3].Pack(), 4).is_runnable);
}

std::string ForRankOne(const std::string& collectives) {
  return R"({"ranks": [{"rank": 1, "collectives": [)" + collectives + "]}]}";
}

// The error for groups given to rank 1 of 3, whose calls are nodes 100 and 105.
std::string Refusal(const std::string& collectives) {
  TestJob job = WorldJob(3);
  Append(job, 1, First(job, 1)).node = 105;
  const Result<GivenGroups> given = ParseGivenGroups(ForRankOne(collectives));
  const Status status = given.ok() ? CheckGivenGroups(*given, job, 3) : given.error();
  if (status.ok()) return "";
  EXPECT_EQ(status.error().fault, Fault::kUsage);
  return status.error().message;
}

TEST(GivenGroupsFile, AcceptsEntriesByNodeOrInOrder) {
  EXPECT_EQ(Refusal(R"({"node": 100, "kind": "all_reduce", "group": [1, 2]})"), "");
  EXPECT_EQ(Refusal(R"({"node": 7, "group": [1]}, {"node": 105, "group": [1]})"), "");
  EXPECT_EQ(Refusal(R"({"group": [1]}, {"group": [0, 1]})"), "");
}

TEST(GivenGroupsFile, RefusesWhatIsMalformedOrForAnotherJob) {
  const std::vector<std::pair<std::string, std::string>> cases = {
      {"{", R"(expected {"ranks")"},
      {R"({"node": 100})", "group"},
      {R"({"node": 100, "group": [1]}, {"group": [1]})", "for all of a rank's collectives"},
      {R"({"group": [1]})", "1 collective without node ids"},
      {R"({"node": 102, "group": [1]})", "node 102 of rank 1 is not a collective"},
      {R"({"node": 7, "group": [1]})", "names none"},
      {R"({"node": 100, "group": []})", "cannot be a group of rank 1"},
      {R"({"node": 100, "group": [0, 2]})", "cannot be a group of rank 1"},
      {R"({"node": 100, "group": [1, 1]})", "cannot be a group of rank 1"},
      {R"({"node": 100, "group": [1, 3]})", "in a job of 3 ranks"}};
  for (const auto& [collectives, fact] : cases) EXPECT_THAT(Refusal(collectives), HasSubstr(fact));
}

TEST(GivenGroupsFile, IsReadFromDiskAndNamedInErrors) {
  const TemporaryFolder folder = *TemporaryFolder::Create();
  const std::filesystem::path file = folder.path() / "groups.json";
  EXPECT_THAT(ReadGivenGroups(file).error().message, HasSubstr("groups.json"));
  ASSERT_TRUE(WriteAtomically(file, "[]").ok());
  EXPECT_THAT(ReadGivenGroups(file).error().message, HasSubstr("groups.json"));
  ASSERT_TRUE(WriteAtomically(file, ForRankOne(R"({"node": 38, "group": [1, 2]})")).ok());
  const GivenRank given = ReadGivenGroups(file)->at(1);
  EXPECT_EQ(*given.GroupOf(0, 38), (Ranks{1, 2}));
  EXPECT_EQ(given.GroupOf(0, 39), nullptr);
}

}  // namespace
}  // namespace et::jobs
