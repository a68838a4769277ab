#pragma once

#include <fmt/format.h>
#include <gtest/gtest.h>

#include "support/programs.h"

namespace et {

// Commands are typed as in a script, in a folder that holds the fixtures.
class Script : public testing::Test {
 protected:
  Script() {
    for (const std::filesystem::directory_entry& fixture :
         std::filesystem::directory_iterator(Fixture(""))) {
      std::filesystem::create_symlink(fixture.path(), File(fixture.path().filename()));
    }
  }

  std::filesystem::path File(const std::filesystem::path& name) const {
    return folder_.path() / name;
  }

  void Write(const std::string& name, const std::string& text) const {
    ASSERT_TRUE(WriteAtomically(File(name), text).ok());
  }

  Ending Sh(const std::string& script) const {
    return RunProgram({"bash", "-c",
                       fmt::format("cd '{}' && PATH='{}':$PATH && {}", folder_.path().string(),
                                   ProgramFolder().string(), script)});
  }

  nlohmann::json Measure(const std::string& command) const {
    const Ending ending = Sh(command + " --json m.json");
    EXPECT_EQ(ending.status, 0) << ending;
    return ReadJson(File("m.json"));
  }

  const TemporaryFolder folder_ = *TemporaryFolder::Create();
};

}  // namespace et
