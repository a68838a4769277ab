#include "et/driver/pace.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <memory>
#include <vector>

#include "et/testing/trace_builder.h"

namespace et {
namespace {

// Notes with an unrecorded step that is shorter by 1 us for each node.
class Paces : public ::testing::Test {
 protected:
  void Compute(double begin_us, double end_us, double idle_us = 0) {
    const NodeId id =
        builder_.Op("aten::neg_(Tensor(a!) self) -> Tensor(a!)", {tensor_}, {tensor_});
    times_.host[id] = {begin_us, end_us, idle_us, idle_us};
  }

  void Communicate(double begin_us, double end_us) {
    times_.host[builder_.Gloo({.inputs = {tensor_}, .is_async = true})] = {begin_us, end_us, 0, 0};
  }

  Plan PlanWithNotes(double end_us, const PlanOptions& options = {}) {
    const Trace trace = builder_.Build();
    Notes notes{.is_closed = true, .has_whole_step = true};
    notes.backend_times = times_.backend_times;
    notes.edges_us = {0, end_us};
    notes.unrecorded_step_ms = (end_us - static_cast<double>(trace.nodes.size())) / 1000;
    for (const Node& node : trace.nodes) {
      if (times_.host.contains(node.id)) {
        notes.operators[node.record_id].host = times_.host[node.id];
      }
    }
    AssumedCatalog catalog;
    return *BuildPlan(std::make_shared<RankProgram>(trace, std::nullopt, DeviceActivity(),
                                                    RankNotes(std::move(notes))),
                      options, catalog);
  }

  static std::string Beats(const std::optional<Pace>& pace) {
    std::string text;
    for (const Pace::Beat& beat : pace.value_or(Pace()).beats) {
      text += fmt::format("{:.0f}{} ", beat.host_us, beat.sets_own_time ? "*" : "");
    }
    return text;
  }

  TraceBuilder builder_;
  TestTensor tensor_ = builder_.Tensor({8});
  KinetoTimes times_;
};

// The root and the thread come before the first operator, and Gloo's range after its call.
TEST_F(Paces, KeepTheGapsAroundAKernelAndNotItsTime) {
  Compute(102, 5000);
  Compute(5300, 9000);
  const std::optional<Pace> pace = PaceByNotes(PlanWithNotes(9050));
  EXPECT_EQ(Beats(pace), "100* 300* 50 ");
  EXPECT_NEAR(pace.value_or(Pace()).gaps_ms, 0.45, 1e-6);
}

TEST_F(Paces, CountATinyOperatorAsTheHostsTime) {
  Compute(2, 12);
  Compute(42, 47);
  EXPECT_EQ(Beats(PaceByNotes(PlanWithNotes(47))), "0 39 4 ");
}

TEST_F(Paces, LeaveOutTheWaitForACallButNotTheSleepAfterIt) {
  Compute(2, 1000);
  Communicate(3000, 3500);
  times_.backend_times = {{3200, 7500}};
  Compute(9500, 10'000, 5800);
  const Plan plan = PlanWithNotes(10'000);
  EXPECT_EQ(Beats(PaceByNotes(plan)), "0* 2000* 0* 1999* 0 ");
  EXPECT_EQ(Beats(PaceByNotes(PlanWithNotes(10'000, {.mode = Mode::kCompute}))), "0* 2698* 0 ");
  // Kineto's cost of recording is taken to be the most that it can be.
  for (auto& [node, times] : times_.host) times.idle_before_us = times.idle_after_us = std::nullopt;
  EXPECT_EQ(Beats(PaceByKineto(plan, times_)), "0* 2000* 0* 1960* 0 ");
}

TEST_F(Paces, KeepASleepBeforeACallThatEndsAtOnce) {
  Compute(2, 1000);
  Communicate(9000, 9200);
  times_.backend_times = {{9100, 9300}};
  const Plan plan = PlanWithNotes(9300);
  EXPECT_GT(PaceByKineto(plan, times_).value_or(Pace()).gaps_ms, 7.9);
}

TEST_F(Paces, LeaveOutAWaitWhoseEndWasNotedLate) {
  Communicate(2, 500);
  Compute(9000, 9500, 8500);
  times_.backend_times = {{300, 9200}};
  const Plan plan = PlanWithNotes(9500);
  EXPECT_EQ(PaceByKineto(plan, times_).value_or(Pace{.gaps_ms = 1}).gaps_ms, 0);
}

TEST_F(Paces, KeepWhatTheHostComputedWhileACallWasInFlight) {
  Communicate(2, 500);
  times_.backend_times = {{300, 4000}};
  Compute(4501, 5000, 100);
  EXPECT_EQ(Beats(PaceByNotes(PlanWithNotes(5000))), "0* 0* 3900* 0 ");
}

TEST_F(Paces, KeepTheTimeOfComputeThatIsNotReplayed) {
  Compute(2, 1000);
  Communicate(3003, 3500);
  EXPECT_EQ(Beats(PaceByNotes(PlanWithNotes(3500, {.mode = Mode::kComm}))), "3000* 0* -1 ");
}

TEST_F(Paces, NeedTimes) {
  Compute(2, 1000);
  times_.host.clear();
  const Plan plan = PlanWithNotes(1000);
  EXPECT_FALSE(PaceByNotes(plan));
  EXPECT_FALSE(PaceByKineto(plan, times_));
}

}  // namespace
}  // namespace et
