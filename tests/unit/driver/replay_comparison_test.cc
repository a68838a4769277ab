#include "et/driver/replay_comparison.h"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>
#include <memory>
#include <sstream>
#include <string>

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
    if (!as.calls_inner)
      trace.BeginOp("aten::matmul(Tensor self, Tensor other) -> Tensor", {input, weight});
    trace.Op("aten::mm(Tensor self, Tensor mat2) -> Tensor", {input, weight}, {result});
    if (!as.calls_inner) trace.End({result});
    if (as.adds_a_product)
      trace.Op("aten::mm(Tensor self, Tensor mat2) -> Tensor", {weight, weight},
               {trace.Tensor({8, 8})});
    const TestTensor sent = trace.View(result, {as.halves_a_call ? 16 : 32});
    for (const bool is_first : {!as.swaps_calls, as.swaps_calls})
      trace.Gloo({.inputs = {is_first ? sent : weight}});
  }
  AssumedCatalog catalog;
  return *BuildPlan(std::make_shared<RankProgram>(trace.Build()), {}, catalog);
}

std::string DifferencesOf(const Variation& as) {
  const ReplayComparison compared = CompareReplay(PlanOfVariation({}), PlanOfVariation(as));
  std::ostringstream text;
  for (const Findings* part : {&compared.of_operators, &compared.of_calls, &compared.of_buffers}) {
    for (const Finding& finding : *part) text << finding << '\n';
  }
  return text.str();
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
