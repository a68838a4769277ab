#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <sstream>
#include <string>

#include "et/builder/build_program.h"
#include "et/compare/replay_comparison.h"
#include "et/testing/trace_builder.h"

namespace et {
namespace {

struct Variation {
  std::int64_t rows = 8;
  int passes = 1;
  bool swaps_calls = false;
  bool halves_a_call = false;
  bool adds_a_product = false;
  bool calls_inner = false;
  bool makes_its_data = false;
};

Plan PlanOfVariation(const Variation& as) {
  TraceBuilder trace;
  for (int pass = 0; pass < as.passes; ++pass) {
    const TestTensor input = trace.Tensor({as.rows, 8});
    const TestTensor weight = trace.Tensor({8, 8});
    const TestTensor result = trace.Tensor({as.rows, 8});
    if (as.makes_its_data) trace.Op("aten::abs_(Tensor(a!) self) -> Tensor(a!)", {input}, {input});
    if (!as.calls_inner) {
      trace.BeginOp("aten::matmul(Tensor self, Tensor other) -> Tensor", {input, weight});
    }
    trace.Op("aten::mm(Tensor self, Tensor mat2) -> Tensor", {input, weight}, {result});
    if (!as.calls_inner) trace.End({result});
    if (as.adds_a_product) {
      trace.Op("aten::mm(Tensor self, Tensor mat2) -> Tensor", {weight, weight},
               {trace.Tensor({8, 8})});
    }
    const TestTensor sent = trace.View(result, {as.halves_a_call ? 16 : 32});
    for (const bool is_first : {!as.swaps_calls, as.swaps_calls}) {
      trace.Gloo({.inputs = {is_first ? sent : weight}});
    }
  }
  AssumedCatalog catalog;
  return *BuildPlan(BuildProgram({trace.Build()}), {}, catalog);
}

std::string DifferencesOf(const Plan& job, const Plan& replay) {
  const ReplayComparison compared = CompareReplay(job, replay);
  std::ostringstream text;
  for (const Findings* part : {&compared.of_operators, &compared.of_calls, &compared.of_buffers}) {
    for (const Finding& finding : *part) text << finding << '\n';
  }
  return text.str();
}

std::string DifferencesOf(const Variation& as) {
  return DifferencesOf(PlanOfVariation({}), PlanOfVariation(as));
}

// Compares the job, which `script` writes when given false, with the replay, written for true.
std::string DifferencesIn(const std::function<void(TraceBuilder&, bool)>& script) {
  const auto plan = [&](bool is_replay) {
    TraceBuilder trace;
    script(trace, is_replay);
    AssumedCatalog catalog;
    return *BuildPlan(BuildProgram({trace.Build()}), {}, catalog);
  };
  return DifferencesOf(plan(false), plan(true));
}

TestTensor AfterOperator(TraceBuilder& trace, const std::string& name, const TestTensor& input) {
  TestTensor result = trace.Tensor({8, 8});
  trace.Op(name + "(Tensor self) -> Tensor", {input}, {result});
  return result;
}

TEST(ReplayComparison, OtherFlagsSplitsAndDTypesAreNamed) {
  using testing::HasSubstr;
  EXPECT_THAT(DifferencesIn([](TraceBuilder& trace, bool is_replay) {
                trace.Op("aten::matrix_power(Tensor self, int n) -> Tensor",
                         {trace.Tensor({8, 8}), is_replay ? 2 : 64}, {trace.Tensor({8, 8})});
              }),
              HasSubstr("has n=64, but in the replay n=2"));
  EXPECT_THAT(DifferencesIn([](TraceBuilder& trace, bool is_replay) {
                const std::int64_t kept = is_replay ? 1 : 7;
                trace.Gloo({.kind = CollectiveKind::kAllToAllSingle,
                            .inputs = {trace.Tensor({8})},
                            .outputs = {trace.Tensor({8})},
                            .in_splits = {kept, 8 - kept},
                            .out_splits = {kept, 8 - kept}});
              }),
              HasSubstr("it sent [28, 4] bytes, but in the replay [4, 28] bytes"));
  EXPECT_THAT(
      DifferencesIn([](TraceBuilder& trace, bool is_replay) {
        trace.Gloo({.inputs = {trace.Tensor({8}, is_replay ? DType::kInt32 : DType::kFloat32)}});
      }),
      HasSubstr("reduces in another way"));
}

TEST(ReplayComparison, ACallTiedToOtherOperatorsIsNamed) {
  using testing::HasSubstr;
  EXPECT_THAT(DifferencesIn([](TraceBuilder& trace, bool is_replay) {
                const TestTensor first = AfterOperator(trace, "aten::neg", trace.Tensor({8, 8}));
                const TestTensor second = AfterOperator(trace, "aten::relu", first);
                trace.Gloo({.inputs = {is_replay ? first : second}});
              }),
              HasSubstr("sent the result of aten::relu, but in the replay that of aten::neg"));
  EXPECT_THAT(DifferencesIn([](TraceBuilder& trace, bool is_replay) {
                const TestTensor sent = AfterOperator(trace, "aten::neg", trace.Tensor({8, 8}));
                trace.Gloo({.inputs = {sent}});
                AfterOperator(trace, "aten::relu", is_replay ? trace.Tensor({8, 8}) : sent);
              }),
              HasSubstr("in the replay none reads it"));
}

TEST(ReplayComparison, PassesInnerCallsAndMakingDataAreNoDifference) {
  EXPECT_EQ(DifferencesOf({.passes = 3}), "");
  EXPECT_EQ(DifferencesOf({.calls_inner = true}), "");
  EXPECT_EQ(DifferencesOf({.makes_its_data = true}), "");
}

TEST(ReplayComparison, EachKindOfDifferenceIsNamed) {
  using testing::HasSubstr;
  EXPECT_THAT(DifferencesOf({.rows = 4}),
              HasSubstr("was reshaped: the replay has aten::matmul(float32[4, 8]"));
  EXPECT_THAT(DifferencesOf({.swaps_calls = true}), HasSubstr("was reordered"));
  EXPECT_THAT(DifferencesOf({.halves_a_call = true}), HasSubstr("was resized"));
  EXPECT_THAT(DifferencesOf({.adds_a_product = true}), HasSubstr("was added"));
}

}  // namespace
}  // namespace et
