#include "et/rules/shared_analyses.h"

#include <fmt/format.h>
#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <string>
#include <vector>

#include "et/base/files.h"
#include "et/driver/wire.h"
#include "et/testing/matchers.h"
#include "et/testing/trace_builder.h"

namespace et {
namespace {

class SharedAnalysis : public ::testing::Test {
 protected:
  struct Rank {
    int position = 0;
    std::string second_group = "b";
    std::string awaited_group = "a";
    std::int64_t width = 8;
  };

  static std::string TraceOf(const Rank& rank) {
    TraceBuilder builder;
    const TestTensor first = builder.Tensor({rank.width}, DType::kFloat32, "cuda:0");
    const TestTensor second = builder.Tensor({8}, DType::kFloat32, "cuda:0");
    builder.Op("aten::mul_.Scalar(Tensor(a!) self, Scalar other) -> Tensor(a!)", {first, 2},
               {first});
    builder.Nccl({.inputs = {first}, .is_async = true}, 1, {"a", "", 4, rank.position});
    builder.Nccl({.inputs = {second}, .is_async = true}, 1,
                 {rank.second_group, "", 4, rank.position});
    builder.NcclWait(1, false, rank.awaited_group);
    builder.Nccl({.inputs = {builder.View(first, {8})}}, 2, {"c", "", 4, rank.position});
    return builder.Json();
  }

  // Whether `text` needed no plan of its own. Either way its summary must be as if it had one.
  bool IsShared(const std::string& text) {
    const RankPaths paths{.trace = folder_.path() / fmt::format("rank-{}.json", files_++)};
    EXPECT_THAT(WriteAtomically(paths.trace, text), IsOk());
    const int before = shared_.shared();
    const RankSummary summary = *shared_.Summarize(paths);
    AssumedCatalog catalog;
    const RankSummary own = AnalyzeRank(paths, options_, catalog)->summary;
    EXPECT_EQ(summary.comms.collectives.ToVector(), own.comms.collectives.ToVector());
    EXPECT_EQ(Encode(std::vector{summary}), Encode(std::vector{own})) << text;
    return shared_.shared() > before;
  }

  TemporaryFolder folder_ = *TemporaryFolder::Create();
  int files_ = 0;
  PlanOptions options_;
  SharedAnalyses shared_{options_};
};

TEST_F(SharedAnalysis, ServesRanksThatDifferInTheirGroupsAlone) {
  EXPECT_FALSE(IsShared(TraceOf({})));
  EXPECT_TRUE(IsShared(TraceOf({.position = 3, .second_group = "other"})));
  EXPECT_FALSE(IsShared(TraceOf({.width = 16})));
  EXPECT_FALSE(IsShared(TraceOf({.awaited_group = "b"})));
}

TEST_F(SharedAnalysis, HidesNoChangeOfADigit) {
  const std::string text = TraceOf({});
  int shared = 0;
  for (std::size_t at = 0; at < text.size(); ++at) {
    if (text[at] < '0' || text[at] > '8') continue;
    IsShared(text);
    std::string edited = text;
    ++edited[at];
    shared += IsShared(edited) ? 1 : 0;
  }
  EXPECT_GT(shared, 10);
}

}  // namespace
}  // namespace et
