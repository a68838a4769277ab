#include "et/compare/comparisons.h"
#include "et/builder/build_program.h"
#include "et/testing/matchers.h"
#include "et/testing/trace_builder.h"

namespace et {
namespace {

using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

TEST(Replay012, AcceptsOnlyTheUnion) {
  const RankResult compute{.evidence = {.executed = {1, 5}}};
  const RankResult comm{.evidence = {.executed = {3}}};
  EXPECT_THAT(CompareModes(compute, comm, {.evidence = {.executed = {1, 3, 5}}}), IsEmpty());
  EXPECT_THAT(CompareModes(compute, comm, {.evidence = {.executed = {1, 5}}}),
              ElementsAre(IsAt(std::nullopt, 3)));
  EXPECT_THAT(CompareModes(compute, comm, {.evidence = {.executed = {1, 3, 5, 6}}}),
              ElementsAre(IsFinding("REPLAY-012", HasSubstr("combined mode alone"))));
}

TEST(Replay013, AcceptsOnlyRoundingDifferences) {
  const RankResult kept{.evidence = {.checksums = {{4, 1, 10}}}};
  EXPECT_THAT(CompareRecycling({.evidence = {.checksums = {{4, 1.01, 10}}}}, kept), IsEmpty());
  EXPECT_THAT(CompareRecycling({.evidence = {.checksums = {{4, 2, 10}}}}, kept),
              ElementsAre(IsAt(std::nullopt, 4)));
  EXPECT_THAT(CompareRecycling({}, kept),
              ElementsAre(IsFinding("REPLAY-013", HasSubstr("0 operators"))));
}

TEST(Replay014, AcceptsOnlyARecordingWithEachOperatorInItsShape) {
  RankResult replay;
  const auto relus = [&](const Dims& sizes) {
    TraceBuilder builder;
    for (const std::int64_t size : sizes) {
      replay.evidence.run_as_recorded.push_back(
          builder.Op("aten::relu(Tensor self) -> ()", {builder.Tensor({size})}));
    }
    return builder.Build();
  };
  const Trace more = relus({4, 9, 4});
  const Trace resized = relus({4, 5});
  replay.evidence.run_as_recorded.clear();
  const auto original = BuildProgram({relus({4, 4})});
  EXPECT_THAT(CompareRecording(*original, replay.evidence, more).missing_operators, IsEmpty());
  EXPECT_THAT(CompareRecording(*original, replay.evidence, resized).missing_operators,
              ElementsAre(IsFinding("REPLAY-014", HasSubstr("aten::relu(float32[4])"))));
}

TEST(InnerCalls, AConvolutionMayRunWithoutThemButAnotherOperatorMayNot) {
  const auto findings = [](const std::string& name) {
    const std::string signature = name + "(Tensor self) -> Tensor";
    TraceBuilder job;
    const NodeId outer = job.BeginOp(signature, {job.Tensor({65536})});
    job.Op("aten::neg(Tensor self) -> Tensor", {job.Tensor({65536})}, {job.Tensor({65536})});
    job.End({job.Tensor({65536})});
    TraceBuilder replay;
    replay.Op(signature, {replay.Tensor({65536})}, {replay.Tensor({65536})});
    return CompareRecording(*BuildProgram({job.Build()}), {.run_as_recorded = {outer}},
                            replay.Build())
        .missing_inner_calls.size();
  };
  EXPECT_EQ(findings("aten::convolution_backward"), 0);
  EXPECT_EQ(findings("aten::linalg_matrix_exp"), 1);
}

}  // namespace
}  // namespace et
