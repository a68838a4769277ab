#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include "et/base/files.h"
#include "et/job/load.h"
#include "et/testing/matchers.h"

namespace et {
namespace {

class Loading : public testing::Test {
 protected:
  Loading() { std::filesystem::copy(ET_SOURCE_DIR "/tests/recordings/ddp", folder_.path()); }

  std::filesystem::path File(const std::string& name) const { return folder_.path() / name; }

  Result<std::shared_ptr<const Program>> FirstRank(const JobOptions& options = {}) const {
    return LoadProgram(ChooseTraces(folder_.path(), options)->ranks.front(), options);
  }

  TemporaryFolder folder_ = *TemporaryFolder::Create();
};

TEST_F(Loading, MergesTheNotesIntoTheProgram) {
  const auto program = *FirstRank();
  EXPECT_THAT(program->findings, testing::IsEmpty());
  EXPECT_EQ(program->times.host_source, TimeSource::kNotes);
  EXPECT_EQ(program->comms.calls.back().collective.reduction, Reduction::kMax);
}

TEST_F(Loading, TakesNothingFromTheNotesOfAnotherProcess) {
  std::filesystem::rename(File("rank-1.notes.gz"), File("rank-0.notes.gz"));
  const auto program = *FirstRank();
  EXPECT_TRUE(program->findings.Has(Rule::kNotesCutOff));
  EXPECT_EQ(program->times.host_source, TimeSource::kNone);
  EXPECT_FALSE(program->history);
}

TEST_F(Loading, RefusesANamedKinetoTraceOfAnotherJob) {
  const char* const other = ET_SOURCE_DIR "/fixtures/fsdp_nccl_2r/rank-0.pt.trace.json.gz";
  EXPECT_THAT(FirstRank({.kineto = other, .reads_kineto = true}),
              FailsWith(testing::HasSubstr("has no Kineto trace of this recording")));
}

TEST_F(Loading, PicksOneRankOfAFolder) {
  EXPECT_EQ((*FirstRank({.rank = 1}))->file, "rank-1.json.gz");
  EXPECT_THAT(ChooseTraces(folder_.path(), {.rank = 2}),
              FailsWith(testing::HasSubstr("0 traces for rank 2")));
}

}  // namespace
}  // namespace et
