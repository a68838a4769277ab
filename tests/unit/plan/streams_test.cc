#include <gmock/gmock.h>

#include <memory>
#include <random>
#include <set>

#include "et/plan/plan.h"
#include "et/plan/touches.h"
#include "et/rules/job_analysis.h"
#include "et/testing/trace_builder.h"
#include "support/built_jobs.h"

namespace et {
namespace {

// For each step, all that must end before it starts, by walking the streams and their waits.
std::vector<std::set<StepIndex>> StepsBefore(const Plan& plan) {
  std::vector<std::set<StepIndex>> before(plan.steps.size());
  std::map<int, StepIndex> latest;
  for (StepIndex index = 0; index < std::ssize(plan.steps); ++index) {
    const StreamStep& step = plan.streams.steps[index];
    std::vector<StepIndex> direct = step.waits;
    if (latest.contains(step.stream)) direct.push_back(latest[step.stream]);
    for (const StepIndex earlier : direct) {
      EXPECT_TRUE(plan.streams.steps[earlier].stream == step.stream ||
                  plan.streams.steps[earlier].is_awaited);
      before[index].insert(earlier);
      before[index].insert(before[earlier].begin(), before[earlier].end());
    }
    latest[step.stream] = index;
  }
  return before;
}

// No two streams touch the same bytes at once, and none uses memory that another has freed.
void ExpectNoRace(const Plan& plan) {
  struct Use {
    StepIndex step;
    const RecordedTensor* tensor;
    bool writes;
  };
  const std::vector<std::set<StepIndex>> before = StepsBefore(plan);
  std::map<StorageIndex, std::vector<Use>> uses;
  std::map<StorageIndex, StepIndex> made;
  std::map<StorageIndex, StepIndex> freed;
  for (StepIndex index = 0; index < std::ssize(plan.steps); ++index) {
    ForEachValue(plan.steps[index], [&](ValueIndex value) {
      const StorageIndex storage = plan.StorageOf(value);
      if (!plan.storages[storage].is_input && made.try_emplace(storage, index).second) {
        uses[storage].push_back({index, plan.values[value].tensor, true});
      }
    });
    ForEachTouch(plan.steps[index], [&](ValueIndex value, bool writes) {
      const RecordedTensor* const own = plan.values[value].tensor;
      for (const Use& use : uses[plan.StorageOf(value)]) {
        EXPECT_TRUE(use.step == index || before[index].contains(use.step) ||
                    !(writes || use.writes) || use.tensor->EndByte() <= own->BeginByte() ||
                    own->EndByte() <= use.tensor->BeginByte())
            << "steps " << use.step << " and " << index;
      }
      uses[plan.StorageOf(value)].push_back({index, own, writes});
    });
    for (const ValueIndex value : plan.steps[index].releases) freed[plan.StorageOf(value)] = index;
  }
  for (const auto& [storage, first] : made) {
    auto next = freed.at(storage) + 1;  // The first step that could be given its memory.
    while (next < std::ssize(plan.steps) &&
           plan.streams.steps[next].stream != plan.streams.steps[first].stream) {
      ++next;
    }
    for (const Use& use : uses[storage]) {
      EXPECT_TRUE(next == std::ssize(plan.steps) || before[next].contains(use.step))
          << "step " << next << " may reuse what step " << use.step << " uses";
    }
  }
}

class StreamsTest : public ::testing::Test {
 protected:
  static constexpr int kMain = 7;
  static constexpr int kSide = 20;
  static constexpr int kNccl = 24;

  // Its kernel starts when the one before it in the trace does, so the times tell of no wait.
  void Ran(NodeId node, int stream, double begin_us = 0) {
    activity_.work.push_back(
        {++id_, stream, begin_us, begin_us + (stream == kMain ? 100 : 1), stream == kNccl});
    activity_.launches[node] = {id_};
  }

  TestTensor Neg(const TestTensor& input, int stream, double begin_us = 0) {
    TestTensor result = builder_.Tensor(input.shape);
    Ran(builder_.Op("aten::neg(Tensor self) -> Tensor", {input}, {result}), stream, begin_us);
    return result;
  }

  void Zero(const TestTensor& tensor, int stream) {
    Ran(builder_.Op("aten::zero_(Tensor(a!) self) -> Tensor(a!)", {tensor}, {tensor}), stream);
  }

  TestTensor Input() { return builder_.Tensor({4}); }

  // Each step's stream, and the steps that it waits for: "0 1<0 0<1".
  std::string Streams(const PlanOptions& options = {.uses_streams = true}) {
    AssumedCatalog catalog;
    plan_ = *BuildPlan(WithStreams(builder_.Build(), activity_), options, catalog);
    std::string text;
    for (const StreamStep& step : plan_.streams.steps) {
      text += (text.empty() ? "" : " ") + std::to_string(step.stream);
      for (const StepIndex awaited : step.waits) text += "<" + std::to_string(awaited);
    }
    if (!text.empty()) ExpectNoRace(plan_);
    return text;
  }

  TraceBuilder builder_;
  DeviceActivity activity_;
  std::int64_t id_ = 0;
  Plan plan_;
};

TEST_F(StreamsTest, StreamsWaitWhereTheyShareData) {
  const TestTensor first = Neg(Input(), kMain);
  Neg(Input(), kMain);
  const TestTensor copied = Neg(first, kSide);
  Neg(Input(), kMain);
  Neg(copied, kMain);
  EXPECT_EQ(Streams(), "0 0 1<0 0 0<2");
  EXPECT_EQ(plan_.program->streams.source, Source::kInferred);
  EXPECT_THAT(plan_.streams.joins, ::testing::IsEmpty());
  EXPECT_EQ(Streams({}), "");
}

TEST_F(StreamsTest, ThePassEndsWhenAllStreamsHave) {
  Neg(Input(), kMain);
  Neg(Input(), kSide);
  EXPECT_EQ(Streams(), "0 1");
  EXPECT_THAT(plan_.streams.joins, ::testing::ElementsAre(1));
}

TEST_F(StreamsTest, ReadersAndDisjointBucketsDoNotWait) {
  const TestTensor flat = builder_.Tensor({8});
  const TestTensor weight = Input();
  Neg(weight, kMain);
  Neg(weight, kSide);
  Zero(builder_.View(flat, {4}), kSide);
  Zero(builder_.View(flat, {4}, 4), kMain);
  Zero(weight, kMain);
  EXPECT_EQ(Streams(), "0 1 1 0 0<1");
}

TEST_F(StreamsTest, RecordedEventsAreFollowedWithoutSharedData) {
  Neg(Input(), kMain);
  const std::int64_t record = ++id_;
  Neg(Input(), kMain);
  activity_.waits.push_back({++id_, kSide, record, kMain});
  Neg(Input(), kSide, 500);
  EXPECT_EQ(Streams(), "0 0 1<0");
  EXPECT_EQ(plan_.program->streams.source, Source::kRecorded);
}

TEST_F(StreamsTest, AWaitOfTheHostHoldsBackEveryStream) {
  Neg(Input(), kSide);
  const std::int64_t record = ++id_;
  activity_.waits.push_back({++id_, StreamWait::kAll, record, kSide});
  Neg(Input(), kMain);
  Neg(Input(), kMain);
  EXPECT_EQ(Streams(), "1 0<0 0");
}

TEST_F(StreamsTest, WithoutEventsSideWorkStartsNoEarlierThanItDid) {
  Neg(Input(), kMain);
  Neg(Input(), kMain, 100);
  Neg(Input(), kSide, 150);
  EXPECT_EQ(Streams(), "0 0 1<0");
}

TEST_F(StreamsTest, NcclsOwnStreamIsNoSideStream) {
  const TestTensor gradient = Neg(Input(), kMain);
  Ran(builder_.Nccl({.inputs = {gradient}, .is_async = true}, 1), kNccl);
  builder_.NcclWait(1);
  EXPECT_EQ(Streams(), "");
}

TEST_F(StreamsTest, ABlockingCallOnASideStreamOverlapsCompute) {
  const TestTensor gradient = Neg(Input(), kMain);
  Ran(builder_.Nccl({.inputs = {gradient}}, 1), kNccl);
  Neg(Input(), kMain);
  Neg(gradient, kMain);
  EXPECT_EQ(Streams(), "0 1<0 1 0 0<2");
  EXPECT_EQ(Streams({.mode = Mode::kComm, .uses_streams = true}), "");
}

TEST_F(StreamsTest, BuffersHandedToAnotherStreamDoNotPileUp) {
  for (int layer = 0; layer < 20; ++layer) {
    Zero(Neg(builder_.View(Input(), {1000}, 0, {0}), kMain, 200 * layer), kSide);
  }
  Streams();
  EXPECT_LT(plan_.cost.peak_bytes, 4 * 4000);
}

TEST_F(StreamsTest, RandomJobsHaveNoRace) {
  std::mt19937 random(1);  // NOLINT(bugprone-random-generator-seed)
  TestTensors tensors = {Input()};
  for (int step = 0; step < 400; ++step) {
    const TestTensor tensor =
        tensors[tensors.size() - 1 - (random() % std::min(tensors.size(), 6UL))];
    const int stream = kMain + static_cast<int>(random() % 4);
    if (random() % 3 == 0) {
      Zero(builder_.View(tensor, {2}, static_cast<std::int64_t>(random() % 3)), stream);
    } else {
      tensors.push_back(Neg(tensor, stream, step));
    }
  }
  EXPECT_NE(Streams(), "");
}

TEST(RecordedStreams, FsdpHasFourAndNoRace) {
  for (const auto& [folder, source] :
       {std::pair("/fixtures/fsdp_nccl_2r", Source::kRecorded),
        {"/tests/standin/jobs/fsdp_without_events_2r", Source::kInferred}}) {
    AssumedCatalog catalog;
    const RankPaths paths = FindJob(std::string(ET_SOURCE_DIR) + folder)->ranks.front();
    const Plan plan =
        AnalyzeRank(paths, {.plan = {.uses_streams = true}, .reads_kineto = true}, catalog)->plan;
    ASSERT_EQ(plan.streams.count, 4);
    EXPECT_EQ(plan.program->streams.source, source);
    ExpectNoRace(plan);
    for (std::size_t index = 0; index < plan.steps.size(); ++index) {
      EXPECT_TRUE(plan.steps[index].call == kNone || plan.streams.steps[index].stream != 0);
    }
  }
}

}  // namespace
}  // namespace et
