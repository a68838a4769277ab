#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "et/base/files.h"
#include "et/builder/build_program.h"
#include "et/paths/job_paths.h"
#include "et/testing/matchers.h"
#include "et/testing/trace_builder.h"
#include "et/timing/job_comparison.h"
#include "et/timing/measurements.h"
#include "support/call_lists.h"

namespace et::jobs {
namespace {

namespace fs = std::filesystem;
using enum CollectiveKind;
using enum Span::Kind;
using ::testing::ElementsAre;
using ::testing::HasSubstr;

TEST(Distribution, InterpolatesAsNumPyDoes) {
  const Distribution spread = Distribute({40, 10, 30, 20});
  EXPECT_EQ(spread.count, 4);
  EXPECT_DOUBLE_EQ(spread.mean, 25);
  EXPECT_DOUBLE_EQ(spread.p50, 25);
  EXPECT_DOUBLE_EQ(spread.p90, 37);
  EXPECT_NEAR(spread.deviation, 12.9099, 1e-4);
  EXPECT_EQ(Distribute({7}).p99, 7);
  EXPECT_EQ(Distribute({}).count, 0);
}

TEST(Iterations, TakeAsLongAsTheirSlowestRank) {
  const Distribution times = IterationTimes(std::vector<RankResult>{
      {.times = {.iteration_ms = {1, 9, 2, 4}}}, {.times = {.iteration_ms = {3, 1, 1, 4}}}});
  EXPECT_DOUBLE_EQ(times.mean, 4.5);
  EXPECT_DOUBLE_EQ(times.p50, 3.5);
  EXPECT_DOUBLE_EQ(times.min, 2);
  EXPECT_DOUBLE_EQ(times.max, 9);
}

TEST(Breakdown, CountsOverlappingCollectivesOnce) {
  const Breakdown parts = BreakDown({{kOperator, 1, "", 0, 3000},
                                     {kCollective, 2, "", 1000, 3000},
                                     {kCollective, 3, "", 2000, 3000},
                                     {kExposed, 3, "", 3000, 2000}});
  EXPECT_DOUBLE_EQ(parts.compute_ms, 3);
  EXPECT_DOUBLE_EQ(parts.communication_ms, 4);
  EXPECT_DOUBLE_EQ(parts.exposed_ms, 2);
}

TEST(OperatorTimes, AreThoseOfTheAverageRankAndTheSlowestComesFirst) {
  const std::vector<OperatorTime> times = OperatorTimes(
      std::vector<RankResult>{{.times = {.timeline = {{kOperator, 1, "add", 0, 1000, 500},
                                                      {kOperator, 2, "mm", 0, 2000, 1}}}},
                              {.times = {.timeline = {{kOperator, 1, "add", 0, 1000, 700},
                                                      {kOperator, 2, "mm", 0, 4000}}}}});
  ASSERT_EQ(times.size(), 2U);
  EXPECT_EQ(times[0].name, "mm");
  EXPECT_DOUBLE_EQ(times[0].total_ms, 3);
  EXPECT_FALSE(times[0].original_ms);
  EXPECT_DOUBLE_EQ(times[1].original_ms.value_or(0), 0.6);
}

// Each of four members contributes a megabyte, and the clock says that it took a millisecond.
CollectiveTime TimeOf(CollectiveKind kind, int position = 0) {
  const Membership membership{position, 4};
  const RankResult rank{.times = {.calls = {{.collective = CallAt(kind, 250'000, membership),
                                             .membership = membership,
                                             .times = {{0, 0, 900}, {0, 0, 1000}, {0, 0, 5000}}}},
                                  .groups = {{0, World(4)}}}};
  return CollectiveTimes({&rank, 1}).at(0);
}

TEST(Bandwidth, IsAsNcclTestsDefinesIt) {
  const std::vector<std::tuple<CollectiveKind, double, double>> cases = {
      {kAllReduce, 1, 1.5},
      {kBroadcast, 1, 1},
      {kReduce, 1, 1},
      {kAllGather, 4, 3},
      {kReduceScatter, 4, 3},
      {kAllGatherIntoTensor, 4, 3},
      {kReduceScatterTensor, 4, 3},
      {kGather, 4, 3},
      {kScatter, 4, 3},
      {kSend, 1, 1},
      {kBarrier, 0, 0}};
  for (const auto& [kind, algorithm, bus] : cases) {
    for (const int position : {0, 2}) {
      const CollectiveTime time = TimeOf(kind, position);
      EXPECT_DOUBLE_EQ(time.algorithm_gb_per_s, algorithm) << ToString(kind);
      EXPECT_DOUBLE_EQ(time.bus_gb_per_s.p50, bus) << ToString(kind);
    }
  }
}

TEST(Bandwidth, OfAnUnevenAllToAllLeavesOutWhatARankKeeps) {
  // Position 1 sends 2, 3, 4 and 5 megabytes, and receives 1, 3, 5 and 7.
  EXPECT_DOUBLE_EQ(TimeOf(kAllToAll, 1).bus_gb_per_s.p50, 13);
}

TEST(Batches, LastFromTheFirstLaunchToTheLastWait) {
  const RankResult rank{.times = {.iteration_ms = {9},
                                  .calls = {{.times = {{1000, 6000}}},
                                            {.times = {{2000, 3000}}},
                                            {.times = {{7000, 8000}}}}}};
  EXPECT_THAT(BatchLatenciesMs(rank, 2), ElementsAre(5));
}

TEST(Coverage, CountsStandInsAndSkipsAsMissing) {
  RankResult rank;
  EXPECT_EQ(OperatorCoverage({&rank, 1}), 1);
  rank.account.operators[NodeClass::kRun] = 6;
  rank.account.operators[NodeClass::kStoodIn] = 1;
  rank.account.operators[NodeClass::kSkipped] = 1;
  EXPECT_DOUBLE_EQ(OperatorCoverage({&rank, 1}), 0.75);
}

TEST(TimeShares, AnOperatorThatDidFarLessIsNamedOnTheSameKindOfDevice) {
  RankResult rank{
      .times = {.timeline = {{.name = "mm", .duration_us = 9000, .original_us = 10000},
                             {.name = "roi_align", .duration_us = 1000, .original_us = 20000},
                             {.name = "view", .duration_us = 1, .original_us = 40}},
                .original = OriginalTime{.is_comparable = true}}};
  const std::vector<SkewedOperator> skewed = FindSkewedOperators({&rank, 1});
  ASSERT_EQ(skewed.size(), 1);
  EXPECT_EQ(skewed.front().name, "roi_align");
  rank.times.original = OriginalTime();
  EXPECT_TRUE(FindSkewedOperators({&rank, 1}).empty());
}

class Kineto : public ::testing::Test {
 protected:
  Kineto() {
    TraceBuilder builder;
    builder.BeginLabel("ProfilerStep#3");
    for (int i = 0; i < 2; ++i) {
      timeline_.push_back({.node = builder.Op("aten::neg(Tensor self) -> Tensor",
                                              {builder.Tensor({2})}, {builder.Tensor({2})})});
    }
    builder.End();
    trace_ = builder.Build();
  }

  static std::string Event(std::string_view category, std::string_view name, int start, int length,
                           const std::string& arguments = "") {
    return (std::ostringstream() << R"({"ph": "X", "tid": 1, "cat": ")" << category
                                 << R"(", "name": ")" << name << R"(", "ts": )" << start
                                 << R"(, "dur": )" << length << R"(, "args": {)" << arguments
                                 << "}},")
        .str();
  }

  fs::path Write(const std::string& name, const std::string& text) const {
    EXPECT_THAT(WriteAtomically(folder_.path() / name, text), IsOk());
    return folder_.path() / name;
  }

  Result<std::optional<double>> Read(const std::string& events) {
    const fs::path file = Write("k.json", R"({"traceEvents": [)" + events + "{}]}");
    EXPECT_THAT(GzipFile(file), IsOk());
    const Result<KinetoTrace> kineto = ReadKineto(**OpenFile(file.string() + ".gz"));
    if (!kineto.ok()) return kineto.error();
    AssumedCatalog catalog;
    const Plan plan = *BuildPlan(BuildProgram({.trace = trace_, .kineto = kineto}), {}, catalog);
    return AddJobTimes(plan, timeline_, /*ran_on_gpu=*/false).value_or(OriginalTime()).step_ms;
  }

  TemporaryFolder folder_ = *TemporaryFolder::Create();
  Trace trace_;
  Timeline timeline_;
};

TEST_F(Kineto, PairsByRecordIdAndFindsTheStep) {
  EXPECT_EQ(*Read(Event("user_annotation", "ProfilerStep#3", 0, 2500) +
                  Event("cpu_op", "aten::neg", 1, 7, R"("Record function id": 3)")),
            2.5);
  EXPECT_FALSE(timeline_[0].original_us);
  EXPECT_EQ(timeline_[1].original_us, 7);
}

TEST_F(Kineto, WithoutIdsPairsInOrderAndCountsKernelsOnAGpu) {
  EXPECT_EQ(*Read(Event("cpu_op", "aten::neg", 20, 5) + Event("cpu_op", "aten::neg", 0, 5) +
                  Event("cuda_runtime", "launch", 21, 1, R"("correlation": 9)") +
                  Event("kernel", "neg", 90, 40, R"("correlation": 9)")),
            std::nullopt);
  EXPECT_EQ(timeline_[0].original_us, 0);
  EXPECT_EQ(timeline_[1].original_us, 40);
}

TEST_F(Kineto, RefusesOtherFiles) {
  EXPECT_THAT(ReadKineto(**OpenFile(Write("a", "{}"))), FailsWith(HasSubstr("not a Kineto trace")));
  EXPECT_THAT(Read("]"), FailsWith(HasSubstr("parse error")));
}

TEST_F(Kineto, KeepsToTheLimitsOfATrace) {
  const std::string deep = std::string(100'000, '[') + std::string(100'000, ']');
  EXPECT_THAT(Read(Event("cpu_op", "aten::neg", 1, 7, R"("name": )" + deep)),
              FailsWith(HasSubstr("--max-nesting")));
  EXPECT_THAT(ReadKineto(*OpenText(R"({"traceEvents": []})"), {.file_bytes = 9}),
              FailsWith(HasSubstr("--max-file-size")));
}

TEST_F(Kineto, PassesOverFieldsThatItDoesNotUse) {
  ASSERT_THAT(
      Read(Event("cpu_op", "aten::neg", 1, 7,
                 R"("Input Dims": [[2], {"dur": 1}], "x": {"args": {}}, "Record function id": 3)")),
      IsOk());
  EXPECT_EQ(timeline_[1].original_us, 7);
}

TEST_F(Kineto, BelongsToTheRankThatItStatesElseToThatInItsName) {
  const fs::path stated =
      Write("a_7.json", R"({"distributedInfo": {"rank": 1}, "traceEvents": []})");
  const fs::path named = Write("kineto_rank2.json", R"({"traceEvents": []})");
  EXPECT_EQ(KinetoTraceOf({}, 1, folder_.path()), stated);
  EXPECT_EQ(KinetoTraceOf({}, 2, folder_.path()), named);
  EXPECT_FALSE(KinetoTraceOf({}, 7, folder_.path()));
}

}  // namespace
}  // namespace et::jobs
