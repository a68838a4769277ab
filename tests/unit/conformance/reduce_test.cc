#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "et/base/files.h"
#include "et/conformance/reduce.h"
#include "et/rules/job_analysis.h"
#include "et/testing/matchers.h"
#include "et/testing/trace_builder.h"
#include "et/trace/reader.h"

namespace et {
namespace {

namespace fs = std::filesystem;
using ::testing::Contains;
using ::testing::Each;
using ::testing::Field;
using ::testing::HasSubstr;

Result<Findings> StaticFindings(const fs::path& path) {
  const Result<Job> job = AnalyzeJob(path, {});
  if (!job.ok()) return job.error();
  return job->findings;
}

class Reducing : public ::testing::Test {
 protected:
  // Twenty layers, each with an all-reduce. On rank 1 the thirteenth has `odd_size`.
  fs::path WriteJob(std::int64_t odd_size) const {
    fs::path job = folder_.path() / "job";
    fs::create_directory(job);
    for (const int rank : {0, 1}) {
      TraceBuilder builder;
      builder.GroupTable({{.name = "0", .size = 2}});
      for (int layer = 0; layer < 20; ++layer) {
        builder.BeginLabel("layer");
        const TestTensor tensor = builder.Tensor({rank == 1 && layer == 12 ? odd_size : 4});
        builder.Op("aten::neg_(Tensor(a!) self) -> Tensor(a!)", {tensor}, {tensor});
        builder.Nccl({.inputs = {tensor}}, layer + 1, {.position = rank});
        builder.End();
      }
      EXPECT_THAT(WriteAtomically(job / ("rank-" + std::to_string(rank) + ".json"), builder.Json()),
                  IsOk());
    }
    return job;
  }

  const TemporaryFolder folder_ = *TemporaryFolder::Create();
  const fs::path output_ = folder_.path() / "small";
};

TEST_F(Reducing, KeepsTheFindingAndLittleElse) {
  const Result<Reduced> reduced = Reduce(WriteJob(5), output_, {.findings_of = StaticFindings});
  ASSERT_THAT(reduced, IsOk());
  EXPECT_THAT(reduced->files, Each(Field(&ReducedFile::nodes_after, ::testing::Le(5))));
  EXPECT_THAT(*StaticFindings(output_), Contains(IsFinding("MATCH-004", HasSubstr("[5]"))));
}

TEST_F(Reducing, KeepsWhatTheFindingNeedsButDoesNotName) {
  const auto findings_of = [](const fs::path& path) -> Result<Findings> {
    const Trace trace = ReadTrace(path / "rank-0.json");
    if (std::ranges::count(trace.nodes, "aten::neg_", &Node::name) < 2) return Findings();
    return StaticFindings(path);
  };
  ASSERT_THAT(Reduce(WriteJob(5), output_, {.findings_of = findings_of}), IsOk());
  const Trace trace = ReadTrace(output_ / "rank-0.json");
  EXPECT_EQ(std::ranges::count(trace.nodes, "aten::neg_", &Node::name), 2);
  EXPECT_LT(trace.nodes.size(), 8U);
}

TEST_F(Reducing, CopiesResourcesThatItNeedsButNoFileThatTheyLinkTo) {
  const fs::path resources = WriteJob(5) / "rank-0_resources";
  fs::create_directory(resources);
  for (const fs::path& file : {resources / "kept.dat", folder_.path() / "private"}) {
    ASSERT_THAT(WriteAtomically(file, "1"), IsOk());
  }
  fs::create_symlink(folder_.path() / "private", resources / "linked.dat");
  const auto findings_of = [](const fs::path& path) -> Result<Findings> {
    return fs::exists(path / "rank-0_resources/kept.dat") ? StaticFindings(path) : Findings();
  };
  ASSERT_THAT(Reduce(resources.parent_path(), output_, {.findings_of = findings_of}), IsOk());
  EXPECT_FALSE(fs::exists(output_ / "rank-0_resources/linked.dat"));
}

TEST_F(Reducing, SaysWhenItRanOutOfTrials) {
  EXPECT_TRUE(Reduce(WriteJob(5), output_, {.max_trials = 1, .findings_of = StaticFindings})
                  ->ran_out_of_trials);
}

TEST_F(Reducing, LeavesNothingBehindWhenThereIsNothingToReduce) {
  EXPECT_THAT(Reduce(WriteJob(4), output_, {.findings_of = StaticFindings}),
              FailsWith(HasSubstr("does not fail")));
  EXPECT_THAT(Reduce(WriteJob(5), output_, {.rule = Rule::kCrash, .findings_of = StaticFindings}),
              FailsWith(HasSubstr("the job has no")));
  EXPECT_EQ(std::distance(fs::directory_iterator(folder_.path()), {}), 1);
}

TEST_F(Reducing, NeverWritesIntoAFolderInUse) {
  const fs::path job = WriteJob(5);
  EXPECT_THAT(Reduce(job, job, {.findings_of = StaticFindings}),
              FailsWith(HasSubstr("already exists")));
}

TEST(SplitTrace, GivesTheFileBackAndReparentsOrphans) {
  TraceBuilder builder;
  const NodeId outer = builder.BeginLabel("outer {");
  builder.BeginLabel("middle");
  const NodeId inner = builder.Label("inner ]");
  builder.End();
  builder.End();
  const SplitTrace split(builder.Json());
  std::vector<bool> kept(split.nodes().size(), true);
  EXPECT_EQ(split.Write(kept), builder.Json());

  kept.at(std::ranges::find(split.nodes(), "middle", &SplitTrace::Node::name) -
          split.nodes().begin()) = false;
  const TemporaryFolder folder = *TemporaryFolder::Create();
  ASSERT_THAT(WriteAtomically(folder.path() / "t.json", split.Write(kept)), IsOk());
  const Trace trace = ReadTrace(folder.path() / "t.json");
  EXPECT_EQ(trace.nodes.at(IndexOfNode(trace.nodes, inner)).parent,
            IndexOfNode(trace.nodes, outer));
}

}  // namespace
}  // namespace et
