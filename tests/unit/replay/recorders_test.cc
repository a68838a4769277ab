#include "et/replay/recorders.h"

#include <gtest/gtest.h>

#include <cstdlib>

#include "et/base/files.h"

namespace et {
namespace {

// A rank outlives an interrupted supervisor by a moment.
TEST(TraceRecording, DoesNotBringBackAFolderThatWasRemoved) {
  const Result<TemporaryFolder> folder = TemporaryFolder::Create();
  ASSERT_TRUE(folder.ok());
  const std::filesystem::path removed = folder->path() / "removed";
  // In its own process, since PyTorch's observer does not start again after a failure.
  EXPECT_EXIT(std::_Exit(TraceRecording(removed / "replay_et/rank-0.json").Finish().ok() ? 0 : 1),
              testing::ExitedWithCode(1), "");
  EXPECT_FALSE(std::filesystem::exists(removed));
  EXPECT_TRUE(TraceRecording(folder->path() / "replay_et/rank-0.json").Finish().ok());
}

}  // namespace
}  // namespace et
