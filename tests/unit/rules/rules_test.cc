#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <functional>

#include "et/base/files.h"
#include "et/builder/build_program.h"
#include "et/rules/job_analysis.h"
#include "et/testing/matchers.h"
#include "et/testing/trace_builder.h"

namespace et {
namespace {

namespace fs = std::filesystem;
using ::testing::ElementsAre;
using ::testing::HasSubstr;
using ::testing::IsEmpty;

constexpr std::string_view kRelu = "aten::relu(Tensor self) -> Tensor";

auto Only(const char* id, const char* fact) { return ElementsAre(IsFinding(id, HasSubstr(fact))); }

Findings Validate(const TraceBuilder& builder, const std::optional<fs::path>& resources = {}) {
  AssumedCatalog catalog;
  return AnalyzeRank(BuildProgram({.trace = builder.Build(), .resources = resources}), {}, catalog)
      ->digest.findings;
}

Findings ValidateOp(std::string_view signature, const Args& inputs, const Args& outputs = {}) {
  TraceBuilder builder;
  builder.Op(signature, inputs, outputs);
  return Validate(builder);
}

Findings ValidateArgument(const std::string& type, const Arg& value) {
  return ValidateOp("aten::f(" + type + " x) -> ()", {value});
}

TestTensor Matrix() { return TraceBuilder().Tensor({2, 3}); }

Findings ValidateTensor(const std::function<void(TestTensor&)>& edit) {
  TestTensor tensor = Matrix();
  edit(tensor);
  return ValidateArgument("Tensor", tensor);
}

TEST(Op001, AcceptsTheSchemasCountsAndAnyForVarargs) {
  EXPECT_THAT(ValidateOp(kRelu, {Matrix()}, {Matrix()}), IsEmpty());
  EXPECT_THAT(ValidateOp("aten::format(str self, ...) -> ...", {"x", 1, 2}, {3}), IsEmpty());
}

TEST(Op001, RejectsOtherCounts) {
  EXPECT_THAT(ValidateOp(kRelu, {Matrix(), 1}, {Matrix()}), Only("OP-001", "2 inputs"));
  EXPECT_THAT(ValidateOp(kRelu, {Matrix()}), Only("OP-001", "0 outputs"));
}

TEST(Op002, AcceptsWhatEachTypeTakes) {
  const std::vector<std::pair<std::string, Arg>> cases = {
      {"Tensor", Arg::None()},
      {"SymInt", 1},
      {"int?", Arg::None()},
      {"Scalar", 0.5},
      {"Scalar", true},
      {"float", 1},
      {"bool", false},
      {"str", "mean"},
      {"Device", Arg::Device("cpu")},
      {"int[]", Arg::Ints({1, 2})},
      {"Any", "text"},
      {"SymInt", Arg::Opaque("SymInt")},
      {"Tensor?[]", Arg::List({Arg::None(), Matrix()})}};
  for (const auto& [type, value] : cases) {
    EXPECT_THAT(ValidateArgument(type, value), IsEmpty()) << type;
  }
}

TEST(Op002, RejectsOtherTypes) {
  const std::vector<std::pair<std::string, Arg>> cases = {
      {"Tensor", 1},        {"int", 0.5},
      {"int", Arg::None()}, {"Scalar", "one"},
      {"float", Matrix()},  {"bool", 1},
      {"str?", 1},          {"Device", 1},
      {"int[]", 1},         {"int[]", Arg::List({1, "two"})}};
  for (const auto& [type, value] : cases) {
    EXPECT_THAT(ValidateArgument(type, value), Only("OP-002", ("has " + type + " x").c_str()));
  }
}

TEST(TensorRules, AcceptEmptyScalarExpandedAndUndefinedTensors) {
  TraceBuilder builder;
  const TestTensors tensors = {builder.Tensor({0, 3}), builder.Tensor({}, DType::kInt64),
                               builder.View(builder.Tensor({3}), {5, 3}, 0, {0, 1}), TestTensor()};
  EXPECT_THAT(ValidateArgument("Tensor[]", Arg::Tensors(tensors)), IsEmpty());
}

TEST(Tensor001, RejectsAnElementCountThatIsNotTheShapes) {
  EXPECT_THAT(ValidateTensor([](TestTensor& tensor) { tensor.numel = 7; }),
              Only("TENSOR-001", "7 elements, not 6"));
}

TEST(Tensor002, RejectsNegativeSizesStridesAndOffsets) {
  EXPECT_THAT(ValidateTensor([](TestTensor& tensor) { tensor.shape = {-2, -3}; }),
              Only("TENSOR-002", "[-2, -3]"));
  EXPECT_THAT(ValidateTensor([](TestTensor& tensor) { tensor.strides = {3, -1}; }),
              Only("TENSOR-002", "[3, -1]"));
  EXPECT_THAT(ValidateTensor([](TestTensor& tensor) { tensor.offset = -1; }),
              Only("TENSOR-002", "offset -1"));
}

TEST(Tensor003, RejectsTheItemSizeOfAnotherDType) {
  EXPECT_THAT(ValidateTensor([](TestTensor& tensor) { tensor.item_size = 2; }),
              Only("TENSOR-003", "item size 2, but float32 has 4"));
}

TEST(Tensor004, RejectsAnUnknownDType) {
  EXPECT_THAT(ValidateTensor([](TestTensor& tensor) { tensor.type_name = "posit"; }),
              Only("TENSOR-004", "\"posit\""));
}

TEST(Tensor005, AcceptsUpToTheLimitAndRejectsPastIt) {
  constexpr std::int64_t kMost = std::int64_t{1} << 46;
  EXPECT_THAT(ValidateArgument("Tensor", TraceBuilder().Tensor({kMost})), IsEmpty());
  EXPECT_THAT(ValidateArgument("Tensor", TraceBuilder().Tensor({kMost + 1})),
              Only("TENSOR-005", "256.0 TiB"));
}

TEST(File011, RejectsATraceOfLabelsAlone) {
  TraceBuilder builder;
  builder.Label("forward");
  EXPECT_THAT(Validate(builder), Only("FILE-011", "no operator"));
}

// One operator and one all-reduce, with a group table unless `world_size` is 0.
std::string RankJson(int world_size, std::int64_t numel = 4) {
  TraceBuilder builder;
  if (world_size > 0) builder.GroupTable({{.name = "0", .size = world_size}});
  const TestTensor output = builder.Tensor({numel});
  builder.Op(kRelu, {builder.Tensor({numel})}, {output});
  builder.Gloo({.inputs = {output}});
  return builder.Json();
}

class JobRules : public ::testing::Test {
 protected:
  const fs::path& folder() const { return folder_.path(); }

  fs::path Write(const std::string& name, const std::string& text) const {
    EXPECT_THAT(WriteAtomically(folder() / name, text), IsOk());
    return folder() / name;
  }

  void WriteRanks(std::initializer_list<int> ranks, int world_size) const {
    for (const int rank : ranks) {
      Write("rank-" + std::to_string(rank) + ".json", RankJson(world_size));
    }
  }

  Job Analyze(const JobOptions& options = {}) const { return *AnalyzeJob(folder(), options); }

 private:
  TemporaryFolder folder_ = *TemporaryFolder::Create();
};

TEST_F(JobRules, File008AcceptsOnlyAKernelSourceInTheResourcesFolder) {
  TraceBuilder builder;
  builder.Op("aten::neg(Tensor self) -> Tensor", {builder.Tensor({4})}, {builder.Tensor({4})});
  builder.BeginLabel("poi_fused_0");
  builder.Attr("kernel_file", "/cache/ab/kernel.py");
  builder.End();
  EXPECT_THAT(Validate(builder, folder()), Only("FILE-008", "kernel.py"));
  Write("kernel.py", "");
  EXPECT_THAT(Validate(builder, folder()), IsEmpty());
  EXPECT_THAT(Validate(builder), Only("FILE-008", "poi_fused_0"));
}

TEST_F(JobRules, AcceptAWholeJobAndReportRisingProgress) {
  WriteRanks({0, 1}, 2);
  std::vector<double> shares;
  const Job job = *AnalyzeJob(folder(), {}, [&](double share) { shares.push_back(share); });
  EXPECT_THAT(job.findings, IsEmpty());
  EXPECT_TRUE(job.is_runnable());
  EXPECT_EQ(job.ranks.at(1).file, "rank-1.json");
  EXPECT_TRUE(std::ranges::is_sorted(shares));
}

TEST_F(JobRules, Path001RejectsRanksMissingAtTheEnd) {
  WriteRanks({0}, 3);
  EXPECT_THAT(Analyze().findings, Only("PATH-001", "ranks [1, 2] of 3"));
  WriteRanks({1}, 3);
  EXPECT_THAT(Analyze().findings, ElementsAre(IsAt(2, std::nullopt)));
  EXPECT_FALSE(Analyze().is_runnable());
}

TEST_F(JobRules, Path001RejectsAGapThatOnlyTheNamesShow) {
  WriteRanks({0, 2}, 0);
  EXPECT_THAT(Analyze().findings, Only("PATH-001", "rank 1 of 3"));
}

TEST_F(JobRules, Path002RejectsTwoTracesOfOneRank) {
  WriteRanks({0, 1}, 2);
  Write("old_rank1.json", RankJson(2));
  EXPECT_THAT(Analyze().findings, Only("PATH-002", "old_rank1.json"));
}

TEST_F(JobRules, Path003RejectsARankPastTheJob) {
  WriteRanks({0, 1, 5}, 2);
  EXPECT_THAT(Analyze().findings, Only("PATH-003", "rank-5.json is named as rank 5"));
}

TEST_F(JobRules, Path004MarksOneFileOfALargerJob) {
  const fs::path file = Write("rank-2.json", RankJson(4));
  const Job job = *AnalyzeJob(file, {});
  EXPECT_THAT(job.findings, Only("PATH-004", "rank 2 of a job of 4"));
  EXPECT_TRUE(job.is_partial && job.is_runnable());
  EXPECT_THAT(AnalyzeJob(file, {.rank = 3})->findings, Only("PATH-004", "rank 3 of"));
  EXPECT_THAT(AnalyzeJob(file, {.rank = 4}), FailsWith(HasSubstr("not in a job of 4")));
}

TEST_F(JobRules, ALoneFilesRecordsOutrankItsName) {
  TraceBuilder builder;
  builder.Nccl({.inputs = {builder.Tensor({4})}}, 1, {.position = 1});
  EXPECT_EQ(AnalyzeJob(Write("rank-0.json", builder.Json()), {})->ranks.at(0).comms.rank, 1);
}

TEST_F(JobRules, Path004AcceptsAWholeJobWhateverNumberItsNameHolds) {
  const fs::path file = Write("trace_3658.json", RankJson(0));
  EXPECT_THAT(AnalyzeJob(file, {})->findings, IsEmpty());
  EXPECT_EQ(AnalyzeJob(file, {.rank = 2})->world_size, 3);
}

TEST_F(JobRules, OneRankOfAFolderCanBePicked) {
  WriteRanks({0, 1}, 2);
  EXPECT_THAT(Analyze({.rank = 1}).findings, Only("PATH-004", "rank 1 of"));
  EXPECT_THAT(AnalyzeJob(folder(), {.rank = 7}), FailsWith(HasSubstr("0 traces for rank 7")));
}

TEST_F(JobRules, CollectivesMustMatchOnlyIfTheyRun) {
  WriteRanks({0}, 2);
  Write("rank-1.json", RankJson(2, 5));
  EXPECT_THAT(Analyze().findings, Only("MATCH-004", "float32[5]"));
  EXPECT_TRUE(Analyze({.plan = {.mode = Mode::kCompute}}).is_runnable());
}

TEST_F(JobRules, ACutOffFileRunsOnlyWhenSalvaged) {
  const std::string json = RankJson(0);
  Write("rank-0.json", json.substr(0, json.find("c10d::")));
  EXPECT_THAT(Analyze().findings, Only("FILE-002", ""));
  EXPECT_FALSE(Analyze().is_runnable());
  const Job salvaged = Analyze({.salvages = true});
  EXPECT_TRUE(salvaged.is_runnable());
  EXPECT_EQ(salvaged.ranks.at(0).account.operators.total(), 1);
}

TEST_F(JobRules, ARequestThatDoesNotFitTheJobIsAnErrorAndNoFinding) {
  EXPECT_THAT(AnalyzeJob(folder(), {}), FailsWith(HasSubstr("no execution trace")));
  WriteRanks({0, 1}, 2);
  const JobOptions step = {.plan = {.step = {StepChoice::Kind::kNumbered, 9}}};
  EXPECT_THAT(AnalyzeJob(folder(), step), FailsWith(HasSubstr("rank-0.json: ")));
  const JobOptions groups = {.groups = {{0, {.in_order = {{0, 2}}}}}};
  EXPECT_THAT(AnalyzeJob(folder(), groups), FailsWith(HasSubstr("--groups")));
}

}  // namespace
}  // namespace et
