#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "et/gate/baseline.h"
#include "et/gate/difference.h"
#include "et/report/certificate_text.h"
#include "support/built_jobs.h"

namespace et {
namespace {

using ::testing::AllOf;
using ::testing::HasSubstr;
using ::testing::Not;
using ::testing::StartsWith;
using Edit = std::function<void(TraceBuilder&, const TestTensor&)>;

// Two layers, with `edit` between them under a label.
Baseline Layers(const Edit& edit, const std::string& device = "cpu") {
  const Job job = JobOf([&](TraceBuilder& builder, int) {
    builder.BeginLabel("old");
    const TestTensor hidden =
        Unary(builder, "aten::tanh",
              Multiply(builder, builder.Tensor({512, 64}, DType::kFloat32, device), 512));
    builder.End();
    builder.BeginLabel("new");
    if (edit) edit(builder, hidden);
    builder.End();
    Multiply(builder, hidden, 64);
  });
  return MakeBaseline(job);
}

// Through a baseline's file, as the gate goes.
std::string Gate(const Edit& before, const Edit& after, const Tolerances& tolerances = {}) {
  const Difference difference =
      Compare(*ParseBaseline(BaselineJson(Layers(before))), Layers(after), tolerances);
  const std::string unless_worse = IsUndecided(difference) ? "undecided\n" : "passed\n";
  return (HasRegressed(difference) ? "regressed\n" : unless_worse) + DifferenceText(difference);
}

void Sort(TraceBuilder& builder, const TestTensor& x) {
  builder.Op(
      "aten::sort(Tensor self, int dim=-1, bool descending=False) -> (Tensor values, Tensor "
      "indices)",
      {x, -1, false}, {builder.Tensor(x.shape), builder.Tensor(x.shape, DType::kInt64)});
}

void Views(TraceBuilder& builder, const TestTensor& x) {
  for (int i = 0; i < 50; ++i) {
    builder.Op("aten::alias(Tensor(a) self) -> Tensor(a)", {x}, {builder.View(x, x.shape)});
  }
}

void Item(TraceBuilder& builder, const TestTensor& x) {
  builder.Op("aten::item(Tensor self) -> Scalar", {builder.View(x, {})}, {1.0});
}

TEST(GateOnCost, FailsASortAndPassesViews) {
  EXPECT_THAT(Gate({}, Sort),
              AllOf(StartsWith("regressed\n  worse     the step now calls aten::sort"),
                    HasSubstr("cost (kernel time, estimated for cpu)"), HasSubstr("[new]")));
  EXPECT_THAT(Gate({}, Views), AllOf(StartsWith("passed"), HasSubstr("50 x")));
  EXPECT_THAT(Gate(Sort, {}), StartsWith("passed\n  better    cost"));
}

TEST(GateOnCost, CountsOperatorsOnlyOnRequest) {
  Tolerances tolerances;
  ASSERT_TRUE(tolerances.Set("operators=5").ok());
  EXPECT_THAT(Gate({}, Views, tolerances), StartsWith("regressed"));
  Baseline old = Layers({});
  old.ranks[0].work = nullptr;
  EXPECT_TRUE(IsUndecided(Compare(old, Layers(Views), {})));
}

TEST(GateOnCost, TellsANewCallFromAnOldOneOfItsSignature) {
  const auto tanh = [](TraceBuilder& builder, const TestTensor& x) {
    Unary(builder, "aten::tanh", Unary(builder, "aten::neg", x));
  };
  const auto more = [&](TraceBuilder& builder, const TestTensor& x) {
    builder.BeginLabel("kept");
    tanh(builder, x);
    Unary(builder, "aten::abs", x);
    builder.End();
    Unary(builder, "aten::tanh", x);
  };
  const auto fewer = [&](TraceBuilder& builder, const TestTensor& x) {
    tanh(builder, x);
    Unary(builder, "aten::abs", x);
  };
  EXPECT_THAT(Gate(fewer, more), AllOf(StartsWith("regressed"), HasSubstr("[new]"),
                                       Not(HasSubstr("[kept]")), Not(HasSubstr("[old]"))));
}

TEST(GateOnReads, FailsANewOneButNotAnOptimizersOfItsStepCount) {
  EXPECT_THAT(Gate({}, Item),
              HasSubstr("reads of a value on the host on rank 0: was 0 calls, now 1 call"));
  EXPECT_THAT(Gate({}, Item), HasSubstr("aten::item on rank 0:"));
  EXPECT_THAT(Gate(Item, Item), StartsWith("passed"));
  const auto in_optimizer = [](bool reads_a_result) {
    return [=](TraceBuilder& builder, const TestTensor& x) {
      builder.BeginLabel("Optimizer.step#Adam.step");
      Item(builder, reads_a_result ? x : builder.Tensor({}));
      builder.End();
    };
  };
  EXPECT_THAT(Gate({}, in_optimizer(false)), Not(HasSubstr("reads of a value")));
  EXPECT_THAT(Gate({}, in_optimizer(true)), HasSubstr("reads of a value"));
}

TEST(GateOnReads, OnAGpuCountsOnlyThoseOfItsTensors) {
  const auto on_host = [](TraceBuilder& builder, const TestTensor&) {
    Item(builder, builder.Tensor({}));
  };
  const auto to_host = [](TraceBuilder& builder, const TestTensor& x) {
    builder.Op("aten::_to_copy(Tensor self) -> Tensor", {x}, {builder.Tensor(x.shape)});
  };
  EXPECT_EQ(Layers(on_host, "cuda:0").ranks[0].work->host_reads.size(), 0U);
  EXPECT_EQ(Layers(to_host, "cuda:0").ranks[0].work->host_reads.size(), 1U);
  EXPECT_TRUE(IsUndecided(Compare(Layers({}), Layers({}, "cuda:0"), {})));
}

TEST(GateOnLayout, DoesNotPassACostlyOperatorInAnother) {
  const auto product = [](const Dims& strides) {
    return [=](TraceBuilder& builder, const TestTensor& x) {
      Multiply(builder, builder.View(x, x.shape, 0, strides), 64);
    };
  };
  EXPECT_THAT(Gate(product({512, 1}), product({1, 512})),
              AllOf(StartsWith("undecided"), HasSubstr("the layout or settings of aten::mm"),
                    HasSubstr("{transposed}")));
}

TEST(GateOnUnseenCode, IsUndecidedOnlyIfItChanged) {
  const auto region = [](const std::string& number) {
    return [=](TraceBuilder& builder, const TestTensor&) {
      builder.Label("Torch-Compiled Region: " + number);
    };
  };
  EXPECT_THAT(Gate(region("0/0"), region("0/0")), StartsWith("passed"));
  EXPECT_THAT(Gate(region("0/0"), region("1/0")), StartsWith("undecided"));
  EXPECT_TRUE(AssumptionsOfGate(Layers(region("0/0"))).contains(Assumption::kUnseenWork));
}

// Each expert that has tokens picks them, clears a gradient and runs a layer.
Edit Experts(const Dims& tokens, std::int64_t width = 512, bool sorts = false) {
  return [=](TraceBuilder& builder, const TestTensor& x) {
    for (const std::int64_t count : tokens) {
      builder.Op("aten::nonzero(Tensor self) -> Tensor", {builder.View(x, {512})},
                 {builder.Tensor({count, 1}, DType::kInt64)});
      Unary(builder, "aten::neg", x);
      const TestTensor output = Multiply(builder, builder.View(x, {count, 512}), width);
      if (sorts) Sort(builder, output);
    }
  };
}

TEST(GateOnData, ExcusesOtherRoutingAndNothingElse) {
  const Edit before = Experts({100, 150, 250});
  const Dims other = {90, 110, 130, 70, 101};
  const Tolerances tolerances = {.peak_memory = 100};
  EXPECT_THAT(Gate(before, Experts(other), tolerances),
              AllOf(StartsWith("passed"), HasSubstr("follows the data")));
  EXPECT_THAT(Gate(before, Experts(other, 1024), tolerances), StartsWith("regressed"));
  EXPECT_THAT(Gate(before, Experts(other, 512, true), tolerances), StartsWith("regressed"));
  EXPECT_THAT(Gate(before, Experts({300, 400, 500}), tolerances),
              AllOf(StartsWith("undecided"), HasSubstr("140% more in all")));
  EXPECT_THAT(Gate(before, Experts({100, 150, 250, 100, 150, 250}), tolerances),
              StartsWith("regressed"));
}

}  // namespace
}  // namespace et
