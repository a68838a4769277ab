#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "et/builder/build_program.h"
#include "et/testing/trace_builder.h"

namespace et {
namespace {

TEST(HiddenWork, IsNotLookedForInABackendsRangeWhateverItsScope) {
  TraceBuilder builder;
  builder.BeginLabel("gloo:all_reduce", {builder.Tensor({4})}, /*scope=*/2);
  builder.End();
  EXPECT_TRUE(BuildProgram({builder.Build()})->hidden_work.empty());
}

class HiddenWorkInAFunction : public testing::Test {
 protected:
  HiddenWorkInAFunction() { function_ = b_.BeginLabel("Square", {x_}, /*scope=*/0); }

  TestTensor Empty() {
    TestTensor buffer = b_.Tensor(x_.shape);
    b_.Op("aten::empty.memory_format(SymInt[] size) -> Tensor", {Arg::Ints(x_.shape)}, {buffer});
    return buffer;
  }

  // Ends the function, and lets an operator read what it returned.
  std::string Evidence(const TestTensor& result) {
    b_.End();
    b_.Op("aten::sum(Tensor self) -> Tensor", {result}, {b_.Tensor({})});
    const auto program = BuildProgram({b_.Build()});
    const WorkEvidence* const found =
        HiddenKernelOf(*program, IndexOfNode(program->nodes, function_));
    EXPECT_EQ(program->hidden_work.size(), found != nullptr ? 1U : 0U);
    return found != nullptr ? found->message : "";
  }

  TraceBuilder b_;
  TestTensor x_ = b_.Tensor({64, 64});
  NodeId function_ = 0;
};

TEST_F(HiddenWorkInAFunction, ABufferThatIsReadUnwrittenShowsAKernel) {
  EXPECT_THAT(Evidence(Empty()), testing::HasSubstr("though nothing recorded wrote it"));
}

TEST_F(HiddenWorkInAFunction, ABufferThatAnOperatorFillsDoesNot) {
  const TestTensor buffer = Empty();
  b_.Op("aten::copy_(Tensor(a!) self, Tensor src) -> Tensor(a!)", {buffer, x_}, {buffer});
  EXPECT_EQ(Evidence(buffer), "");
}

TEST_F(HiddenWorkInAFunction, WritingOneRowDoesNotExplainReadingAll) {
  const TestTensor buffer = Empty();
  const TestTensor row = b_.View(buffer, {64});
  b_.Op("aten::copy_(Tensor(a!) self, Tensor src) -> Tensor(a!)", {row, b_.View(x_, {64})}, {row});
  b_.End();
  b_.Op("aten::sum(Tensor self) -> Tensor", {buffer}, {b_.Tensor({})});
  const auto program = BuildProgram({b_.Build()});
  ASSERT_EQ(program->hidden_work.size(), 1U);
  EXPECT_EQ(program->hidden_work.begin()->second.kind, WorkEvidence::Kind::kSuspectedKernel);
}

TEST_F(HiddenWorkInAFunction, ATensorThatGoesToNumPyShowsAKernel) {
  b_.Op("aten::resolve_neg(Tensor(a) self) -> Tensor(a)", {x_}, {x_});
  const TestTensor result = b_.Tensor(x_.shape);
  b_.Op("aten::lift_fresh(Tensor(a) self) -> Tensor(a)", {result}, {result});
  EXPECT_THAT(Evidence(result), testing::HasSubstr("to NumPy"));
}

}  // namespace
}  // namespace et
