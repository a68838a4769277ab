// Uses the stable headers that need no LibTorch, as a program written for version 1 may.

#include "et/base/files.h"
#include "et/base/finding.h"
#include "et/base/result.h"
#include "et/rules/job_analysis.h"
#include "et/testing/golden.h"
#include "et/testing/matchers.h"
#include "et/testing/trace_builder.h"

namespace {

using testing::HasSubstr;

TEST(WrittenForV1, AnalyzesAJob) {
  const et::Result<et::TemporaryFolder> folder = et::TemporaryFolder::Create();
  ASSERT_THAT(folder, et::IsOk());
  for (const int rank : {0, 1}) {
    et::TraceBuilder trace;
    trace.GroupTable({{.name = "0", .size = 2}});
    trace.Nccl({.kind = et::CollectiveKind::kAllReduce, .inputs = {trace.Tensor({8 + rank})}},
               /*sequence=*/1, {.position = rank});
    trace.NcclWait(/*sequence=*/1);
    const et::Status written = et::WriteAtomically(
        folder->path() / ("rank-" + std::to_string(rank) + ".json"), trace.Json());
    ASSERT_TRUE(written.ok()) << written.error();
  }
  const et::Result<et::JobAnalysis> job = et::AnalyzeJob(folder->path(), {}, [](double) {});
  ASSERT_THAT(job, et::IsOk());
  EXPECT_EQ(job->world_size, 2);
  ASSERT_THAT(job->findings, testing::ElementsAre(et::IsFinding("MATCH-004", HasSubstr("[9]"))));
  const et::Finding& finding = *job->findings.begin();
  EXPECT_THAT(finding, et::IsAt(std::nullopt, std::nullopt));
  EXPECT_EQ(finding.rule, et::Rule::kSizeDiffers);
  EXPECT_EQ(finding.severity(), et::Severity::kError);
  EXPECT_EQ(finding.involves.size(), 2);
  EXPECT_EQ(finding.count, 1);
  EXPECT_TRUE(job->findings.Has(et::Severity::kError));

  et::JobOptions alone;
  alone.rank = 1;
  alone.salvages = true;
  alone.limits.nodes = 1000;
  alone.plan.mode = et::Mode::kComm;
  EXPECT_TRUE(et::AnalyzeJob(folder->path(), alone)->findings.Has(et::Rule::kPartOfLargerJob));
}

TEST(WrittenForV1, ReadsAnError) {
  const auto job = et::AnalyzeJob("no such folder", {});
  ASSERT_THAT(job, et::FailsWith(HasSubstr("no such folder")));
  EXPECT_EQ(job.error().fault, et::Fault::kUsage);
}

TEST(WrittenForV1, BuildsATraceAndMatchesAGoldenFile) {
  et::TraceBuilder builder;
  const et::TestTensor base = builder.Tensor({2, 3}, et::DType::kFloat16, "cuda:0");
  builder.BeginLabel("forward");
  const et::NodeId view = builder.Op("aten::view(Tensor(a) self, SymInt[] size) -> Tensor(a)",
                                     {base, et::Arg::Ints({6})}, {builder.View(base, {6})});
  builder.End();
  builder.Gloo({.kind = et::CollectiveKind::kBroadcast, .inputs = {base}, .root_or_peer = 0});
  const et::Trace trace = builder.Build();
  const std::string name(trace.nodes.at(et::IndexOfNode(trace, view)).name);

  const et::TemporaryFolder folder = *et::TemporaryFolder::Create();
  ASSERT_THAT(et::WriteAtomically(folder.path() / "name.txt", "aten::view"), et::IsOk());
  EXPECT_THAT(name, et::MatchesGolden(folder.path() / "name.txt"));
}

}  // namespace
