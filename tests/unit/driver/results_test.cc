#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <limits>

#include "et/driver/verify_collectives.h"
#include "et/driver/wire.h"
#include "et/launch/progress.h"
#include "support/call_lists.h"

namespace et::jobs {
namespace {

using enum CollectiveKind;
using ::testing::HasSubstr;

constexpr double kNan = std::numeric_limits<double>::quiet_NaN();
constexpr double kInfinity = std::numeric_limits<double>::infinity();

TEST(Wire, CarriesResultsWithNanAndBytesThatAreNotText) {
  RankResult sent{
      .rank = 3,
      .error = TraceError("\xff"),
      .times = {.iteration_ms = {1.5}},
      .evidence = {.executed = {4, 9},
                   .digests = {{.sent = {{.hash = ~std::uint64_t{0}, .samples = {kNan}}}}}}};
  sent.account.nodes[NodeClass::kCovered] = 7;
  sent.findings.Add({.rule = Rule::kCrash, .place = {.node = 8}, .message = "m", .count = 2});
  const RankResult got = DecodeResults(Encode(std::vector{sent}))->at(0);
  EXPECT_EQ(got.rank, 3);
  EXPECT_EQ(got.error.value_or(Error()).message, "\xff");
  EXPECT_EQ(got.evidence.executed, sent.evidence.executed);
  EXPECT_EQ(got.account.nodes[NodeClass::kCovered], 7);
  EXPECT_EQ(got.evidence.digests.at(0).sent.at(0).hash, ~std::uint64_t{0});
  EXPECT_TRUE(std::isnan(got.evidence.digests.at(0).sent.at(0).samples.at(0)));
  EXPECT_EQ(Lines(got.findings), Lines(sent.findings));
}

TEST(Wire, CarriesSummariesThatStillMatch) {
  TestJob job = NewJob(2);
  Declare(job, "g", {1, 0});
  for (const CollectiveKind kind : KindsWithoutTransfers()) {
    AddCollective(job, {1, 0}, kind, 3, "g", 1);
  }
  std::vector<RankDigest> sent;
  for (const UnpackedLog& rank : job) {
    sent.push_back({.file = "f", .comms = rank.Pack(), .profiler_steps = {{.number = 2}}});
  }
  const std::vector<RankDigest> got = *DecodeDigests(Encode(sent));
  EXPECT_TRUE(MatchJob(std::vector{got.at(0).comms, got.at(1).comms}).is_runnable);
  EXPECT_EQ(ToText(got[1].comms.collectives.ToVector().at(2)),
            "broadcast of float32[3] with root 1");
  EXPECT_EQ(got[1].profiler_steps.at(0).number, 2);
}

TEST(Wire, BlamesTheMachineForAMessageThatIsCutOff) {
  const std::string bytes = Encode(std::vector<RankResult>(1));
  EXPECT_EQ(DecodeResults(bytes.substr(0, bytes.size() / 2)).error().fault, Fault::kMachine);
  EXPECT_FALSE(DecodeDigests(bytes).ok());
}

TEST(ProgressBoard, HoldsOnlyTheLatestPlace) {
  Progress progress;
  progress.Enter(7, std::string(500, 'x'), /*waits=*/false);
  EXPECT_EQ(progress.place().node, 7);
  EXPECT_LT(progress.description().size(), 500U);
  progress.BeginMeeting("meeting");
  EXPECT_EQ(progress.description(), "meeting");
  EXPECT_TRUE(progress.waits() && !progress.place().node);
  EXPECT_EQ(progress.ticks(), 2U);
}

std::string Faults(const TestJob& job, const std::vector<RankResult>& results) {
  Findings findings;
  const Sizes verified = VerifyCollectives(job, MatchJob(job), results, findings);
  EXPECT_EQ(std::reduce(verified.begin(), verified.end()), std::ssize(job) - std::ssize(findings));
  return Lines(findings);
}

// One call on each rank, in which every pair exchanged other data and all of it arrived.
std::vector<RankResult> Delivered(int size) {
  std::vector<RankResult> results(size, {.evidence = {.digests = {{}}}});
  for (const int from : World(size)) {
    for (const int to : World(size)) {
      const Digest digest{.hash = static_cast<std::uint64_t>(1 + (from * size) + to)};
      results[from].evidence.digests[0].sent.push_back(digest);
      results[to].evidence.digests[0].received.push_back(digest);
    }
  }
  return results;
}

TEST(Replay008, AcceptsMovedDataOnlyFromTheRightPeer) {
  TestJob job = NewJob(3);
  AddCollective(job, World(3), kAllToAll, 4);
  std::vector<RankResult> results = Delivered(3);
  EXPECT_EQ(Faults(job, results), "");
  std::swap(results[2].evidence.digests[0].received[0], results[2].evidence.digests[0].received[1]);
  EXPECT_THAT(Faults(job, results), HasSubstr("rank 2: node 200: error REPLAY-008"));
}

TEST(Replay008, RejectsATransferAtItsReceiver) {
  TestJob job = NewJob(2);
  Append(job, 1, Transfer(kSend, 4, 0));
  Append(job, 0, Transfer(kRecv, 4, 1));
  std::vector<RankResult> results = Delivered(2);
  EXPECT_EQ(Faults(job, results), "");
  ++results[0].evidence.digests[0].received[1].hash;
  EXPECT_THAT(Faults(job, results), ::testing::StartsWith("rank 0: node 0: error REPLAY-008"));
}

struct Reduced {
  Reduction reduction;
  DType dtype;
  std::vector<double> inputs;
  double right;
  double wrong;
};

std::string AllReduceFaults(const Reduced& test, double result, std::uint64_t last_hash = 0) {
  const auto size = static_cast<int>(test.inputs.size());
  TestJob job = NewJob(size);
  AddCollective(job, World(size), kAllReduce, 1);
  std::vector<RankResult> results;
  for (const int rank : World(size)) {
    job[rank].collectives[0].reduction = test.reduction;
    job[rank].collectives[0].dtype = test.dtype;
    const Digest input{.samples = {test.inputs[rank]}};
    const Digest output{rank == size - 1 ? last_hash : 0, {result}};
    results.push_back(
        {.evidence = {.digests = {{std::vector(size, input), std::vector(size, output)}}}});
  }
  return Faults(job, results);
}

TEST(Replay008, HoldsEachTensorOfACoalescedCallToItsOwnRounding) {
  const auto faults = [](double in_bfloat16, double in_float32) {
    TestJob job = NewJob(2);
    AddCollective(job, World(2), kReduceScatterTensorCoalesced, 1);
    for (UnpackedLog& rank : job) {
      rank.collectives[0].SetDTypes({DType::kBFloat16, DType::kFloat32});
    }
    const Digest input{.samples = {1, 1, 1}};
    const Digest output{.samples = {in_bfloat16, 2, in_float32}};
    return Faults(job, std::vector<RankResult>(
                           2, {.evidence = {.digests = {{{input, input}, {output, output}}}}}));
  };
  EXPECT_EQ(faults(2.01, 2), "");
  EXPECT_THAT(faults(2, 2.01), HasSubstr("REPLAY-008"));
}

TEST(Replay008, AcceptsEachReductionOnlyWithinItsRounding) {
  using enum Reduction;
  using enum DType;
  const std::vector<Reduced> cases = {{kSum, kFloat32, {1, 2, 4}, 7.0000005, 7.001},
                                      {kSum, kFloat32, {1, 2}, 3, kNan},
                                      {kSum, kBFloat16, {1, 2, 4}, 7.03125, 6},
                                      {kSum, kFloat16, {6e4, 6e4}, kInfinity, 6e4},
                                      {kSum, kInt8, {100, 100}, -56, -55},
                                      {kSum, kBool, {1, 1}, 1, 0},
                                      {kAvg, kFloat32, {1, 2}, 1.5, 3},
                                      {kAvg, kInt32, {1, 2}, 1, 2},
                                      {kProduct, kFloat64, {2, 3, 4}, 24, 9},
                                      {kMin, kInt64, {2, -3, 4}, -3, 2},
                                      {kMax, kFloat32, {2, 5, 4}, 5, 4},
                                      {kBitAnd, kInt32, {6, 3}, 2, 7},
                                      {kBitOr, kInt32, {6, 3}, 7, 5},
                                      {kBitXor, kInt32, {6, 3}, 5, 7}};
  for (const Reduced& test : cases) {
    SCOPED_TRACE(std::string(ToString(test.reduction)) + " of " +
                 std::string(Describe(test.dtype).name));
    EXPECT_EQ(AllReduceFaults(test, test.right), "");
    EXPECT_THAT(AllReduceFaults(test, test.wrong), HasSubstr("inputs reduce to"));
  }
}

TEST(Replay008, AcceptsAnythingForInputsThatAreNotFinite) {
  EXPECT_EQ(AllReduceFaults({Reduction::kSum, DType::kFloat32, {kInfinity, 1}}, kNan), "");
}

TEST(Replay008, RejectsTheRankWhoseAllReduceDiffersBetweenSamples) {
  EXPECT_THAT(AllReduceFaults({Reduction::kSum, DType::kFloat32, {1, 2, 4}}, 7, /*last_hash=*/1),
              ::testing::StartsWith("rank 2: node 200: error REPLAY-008"));
}

}  // namespace
}  // namespace et::jobs
