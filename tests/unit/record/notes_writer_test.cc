#include "et/record/notes_writer.h"

#include <gmock/gmock.h>

#include "et/base/byte_source.h"
#include "et/base/files.h"
#include "et/trace/notes.h"

namespace et {
namespace {

class NotesWriterTest : public testing::Test {
 protected:
  NotesWriter Open(bool keeps_latest) {
    return {output_, R"({"et_replay_notes":1})", keeps_latest};
  }

  Result<TemporaryFolder> folder_ = TemporaryFolder::Create();
  std::filesystem::path file_ = folder_->path() / "rank-0.notes";
  RankOutput output_{folder_->path() / "rank-0.json", /*restores=*/false};
};

TEST_F(NotesWriterTest, SaysThatItFailedAndWritesNoMore) {
  NotesWriter writer = Open(false);
  writer.Add(R"({"edge_ns":1})");
  writer.Fail("no luck");
  writer.AddNow(R"({"end":true})");
  EXPECT_THAT(writer.fault(), testing::HasSubstr("no luck"));
  const Result<Notes> notes = ReadNotes(**OpenFile(file_));
  EXPECT_EQ(notes->edges_us.size(), 1);
  EXPECT_TRUE(notes->has_failed);
  EXPECT_FALSE(notes->is_closed);
}

TEST_F(NotesWriterTest, LeavesNoFileThatWouldShowAHangWhenItFails) {
  NotesWriter writer = Open(true);
  ASSERT_TRUE(exists(file_));
  writer.Fail("no luck");
  EXPECT_FALSE(exists(file_));
}

}  // namespace
}  // namespace et
