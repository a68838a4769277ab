#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <map>
#include <memory>
#include <vector>

#include "et/builder/build_program.h"
#include "et/testing/matchers.h"
#include "et/testing/trace_builder.h"
#include "et/timing/pace.h"

namespace et {
namespace {

// Notes with an unrecorded step that is shorter by 1 us for each node.
class Paces : public ::testing::Test {
 protected:
  void Compute(double begin_us, double end_us, double idle_us = 0) {
    const NodeId id =
        builder_.Op("aten::neg_(Tensor(a!) self) -> Tensor(a!)", {tensor_}, {tensor_});
    times_[id] = {begin_us, end_us, idle_us, idle_us};
  }

  void Communicate(double begin_us, double end_us) {
    times_[builder_.Gloo({.inputs = {tensor_}, .is_async = true})] = {begin_us, end_us, 0, 0};
  }

  Plan PlanWithNotes(double end_us, const PlanOptions& options = {}) {
    const Trace trace = builder_.Build();
    Notes notes{.is_closed = true, .has_whole_step = true, .backend_times = backend_times_};
    notes.edges_us = {0, end_us};
    notes.unrecorded_step_ms = (end_us - static_cast<double>(trace.nodes.size())) / 1000;
    for (const Node& node : trace.nodes) {
      if (times_.contains(node.id)) notes.operators[node.record_id].host = times_[node.id];
    }
    AssumedCatalog catalog;
    return *BuildPlan(BuildProgram({trace, notes}), options, catalog);
  }

  Plan PlanWithKineto() {
    const Trace trace = builder_.Build();
    KinetoTrace kineto;
    for (const Node& node : trace.nodes) {
      if (!times_.contains(node.id)) continue;
      const HostTimes& own = times_[node.id];
      kineto.ranges.push_back(
          {std::string(node.name), "1", own.begin_us, own.end_us - own.begin_us, node.record_id});
    }
    for (const HostTimes& call : backend_times_) {
      kineto.ranges.push_back({"gloo:all_reduce", "2", call.begin_us, call.end_us - call.begin_us});
    }
    AssumedCatalog catalog;
    return *BuildPlan(BuildProgram({.trace = trace, .kineto = kineto}), {}, catalog);
  }

  static std::string Beats(const Result<Pace>& pace) {
    std::string text;
    for (const Pace::Beat& beat : pace->beats) {
      text += fmt::format("{:.0f}{} ", beat.host_us, beat.sets_own_time ? "*" : "");
    }
    return text;
  }

  TraceBuilder builder_;
  TestTensor tensor_ = builder_.Tensor({8});
  std::map<NodeId, HostTimes> times_;
  std::vector<HostTimes> backend_times_;
};

// The root and the thread come before the first operator, and Gloo's range after its call.
TEST_F(Paces, KeepTheGapsAroundAKernelAndNotItsTime) {
  Compute(102, 5000);
  Compute(5300, 9000);
  const Result<Pace> pace = FindPace(PlanWithNotes(9050));
  EXPECT_EQ(Beats(pace), "100* 300* 50 ");
  EXPECT_NEAR(pace->gaps_ms, 0.45, 1e-6);
}

TEST_F(Paces, CountATinyOperatorAsTheHostsTime) {
  Compute(2, 12);
  Compute(42, 47);
  EXPECT_EQ(Beats(FindPace(PlanWithNotes(47))), "0 39 4 ");
}

TEST_F(Paces, LeaveOutTheWaitForACallButNotTheSleepAfterIt) {
  Compute(2, 1000);
  Communicate(3000, 3500);
  backend_times_ = {{3200, 7500}};
  Compute(9500, 10'000, 5800);
  const Plan plan = PlanWithNotes(10'000);
  EXPECT_EQ(Beats(FindPace(plan)), "0* 2000* 0* 1999* 0 ");
  EXPECT_EQ(Beats(FindPace(PlanWithNotes(10'000, {.mode = Mode::kCompute}))), "0* 2698* 0 ");
  // The recording overhead of a Kineto trace is estimated at its upper limit here.
  EXPECT_EQ(Beats(FindPace(PlanWithKineto())), "0* 2000* 0* 1960* 0 ");
}

TEST_F(Paces, KeepASleepBeforeACallThatEndsAtOnce) {
  Compute(2, 1000);
  Communicate(9000, 9200);
  backend_times_ = {{9100, 9300}};
  EXPECT_GT(FindPace(PlanWithKineto())->gaps_ms, 7.9);
}

TEST_F(Paces, LeaveOutAWaitWhoseEndWasNotedLate) {
  Communicate(2, 500);
  Compute(9000, 9500, 8500);
  backend_times_ = {{300, 9200}};
  EXPECT_EQ(FindPace(PlanWithKineto())->gaps_ms, 0);
}

TEST_F(Paces, KeepWhatTheHostComputedWhileACallWasInFlight) {
  Communicate(2, 500);
  backend_times_ = {{300, 4000}};
  Compute(4501, 5000, 100);
  EXPECT_EQ(Beats(FindPace(PlanWithNotes(5000))), "0* 0* 3900* 0 ");
}

TEST_F(Paces, KeepTheTimeOfComputeThatIsNotReplayed) {
  Compute(2, 1000);
  Communicate(3003, 3500);
  EXPECT_EQ(Beats(FindPace(PlanWithNotes(3500, {.mode = Mode::kComm}))), "3000* 0* -1 ");
}

TEST_F(Paces, NeedTimes) {
  Compute(2, 1000);
  times_.clear();
  const Plan plan = PlanWithNotes(1000);
  EXPECT_THAT(FindPace(plan), FailsWith(testing::HasSubstr("needs the job's times")));
  EXPECT_THAT(FindPace(PlanWithKineto()), FailsWith(testing::HasSubstr("no operator matches")));
}

}  // namespace
}  // namespace et
