// Builds a faulty job in memory, and expects the finding that names the fault.

#include "et/base/files.h"
#include "et/rules/job_analysis.h"
#include "et/testing/matchers.h"
#include "et/testing/trace_builder.h"

namespace {

TEST(MyJob, IsRejectedWhenItsRanksDisagreeOnASize) {
  const et::TemporaryFolder folder = *et::TemporaryFolder::Create();
  for (const int rank : {0, 1}) {
    et::TraceBuilder trace;
    trace.GroupTable({{.name = "0", .size = 2}});
    trace.Nccl({.inputs = {trace.Tensor({8 + rank})}}, /*sequence=*/1, {.position = rank});
    const std::string name = "rank-" + std::to_string(rank) + ".json";
    ASSERT_THAT(et::WriteAtomically(folder.path() / name, trace.Json()), et::IsOk());
  }
  EXPECT_THAT(et::AnalyzeJob(folder.path(), {})->findings,
              testing::Contains(et::IsFinding("MATCH-004", testing::HasSubstr("float32[9]"))));
}

}  // namespace
