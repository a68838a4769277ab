// Losing a file, or the end of one, never turns a failing verdict into a pass.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <regex>

#include "et/base/files.h"
#include "support/script.h"

namespace et {
namespace {

class LostFiles : public Script {
 protected:
  int ExitStatus() const { return Sh("et_conformance job --level static").status; }

  // Expects a failure after each kind of damage to each file of the job.
  void ExpectEveryLossFails(const std::filesystem::path& source) {
    std::filesystem::remove_all(File("job"));
    std::filesystem::copy(source, File("job"), std::filesystem::copy_options::recursive);
    ASSERT_EQ(Sh("gunzip -f job/*.gz; ls job/*.json").status, 0);
    const std::vector<std::filesystem::path> files(std::filesystem::directory_iterator(File("job")),
                                                   {});
    for (const std::filesystem::path& file : files) {
      // Nothing in a trace says that a Kineto trace or another file should lie beside it.
      if (!std::regex_match(file.filename().string(), std::regex(R"(rank-\d+\.(json|notes))"))) {
        continue;
      }
      const std::string whole = *ReadFile(file);
      // What follows the step is still being written while a job runs, so its end proves nothing.
      const std::size_t size = std::min(whole.size(), whole.find("{\"end\":"));
      for (const std::size_t kept :
           {std::size_t{0}, std::size_t{9}, size / 3, whole.rfind('\n', size / 2) + 1, size - 4}) {
        std::filesystem::resize_file(file, kept);
        EXPECT_NE(ExitStatus(), 0) << source << ": " << file.filename() << " cut to " << kept;
        ASSERT_TRUE(WriteAtomically(file, whole).ok());
      }
      std::filesystem::rename(file, File("job/renamed.txt"));
      const bool is_trace = file.extension() == ".json";
      if (is_trace) std::filesystem::remove(File("job/renamed.txt"));
      EXPECT_NE(ExitStatus(), 0) << source << " without " << file.filename();
      ASSERT_TRUE(WriteAtomically(file, whole).ok());
    }
  }
};

TEST_F(LostFiles, NoRecordingOfOursPassesWithoutAllOfItsFiles) {
  int jobs = 0;
  for (const auto& job : std::filesystem::directory_iterator(ET_SOURCE_DIR "/tests/recordings")) {
    if (!job.is_directory()) continue;
    ExpectEveryLossFails(job);
    ++jobs;
  }
  EXPECT_GE(jobs, 6);
}

TEST_F(LostFiles, NoFixturePassesWithoutAllOfItsTraces) {
  int jobs = 0;
  for (const auto& job : std::filesystem::directory_iterator(Fixture(""))) {
    if (!std::filesystem::exists(job.path() / "rank-0.json.gz")) continue;
    ExpectEveryLossFails(job);
    ++jobs;
  }
  EXPECT_GE(jobs, 8);
}

}  // namespace
}  // namespace et
