#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <fstream>
#include <map>

#include "support/edited_job.h"
#include "support/script.h"

namespace et {
namespace {

using Reading = Script;

TEST_F(Reading, ACertificationParsesEachTraceOnceOutsideTheRanks) {
  const std::filesystem::path recording = ET_SOURCE_DIR "/tests/recordings/ddp";
  std::filesystem::create_directory(File("job"));
  // Unzipped, so that a look at a file's start does not reach its end.
  for (const std::string name : {"rank-0.json", "rank-0.notes", "rank-1.json", "rank-1.notes"}) {
    Write("job/" + name, Unzipped(recording / (name + ".gz")));
  }
  Process certification(
      {"et_conformance", File("job"), "--write-baseline", File("b.json"), "--html", File("r.html")},
      {"LD_PRELOAD=" ET_READ_LOGGER, "ET_READ_LOG=" + File("log").string(),
       "ASAN_OPTIONS=verify_asan_link_order=0"});
  const pid_t main_process = certification.pid();
  ASSERT_THAT(certification.Wait(),
              testing::FieldsAre(0, testing::EndsWith("certified (replay)\n")));

  std::map<std::string, int> outside_ranks;
  std::map<pid_t, int> in_ranks;
  std::ifstream log(File("log"));
  pid_t pid = 0;
  for (std::string file; log >> pid >> file;) {
    const std::filesystem::path path = file;
    if (path.parent_path().filename() != "job" || path.extension() != ".json") continue;
    ++(pid == main_process ? outside_ranks[path.filename()] : in_ranks[pid]);
  }
  using testing::Pair;
  EXPECT_THAT(outside_ranks, testing::ElementsAre(Pair("rank-0.json", 1), Pair("rank-1.json", 1)));
  EXPECT_THAT(in_ranks,
              testing::AllOf(testing::Not(testing::IsEmpty()), testing::Each(Pair(testing::_, 1))));
}

}  // namespace
}  // namespace et
