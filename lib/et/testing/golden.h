#pragma once

#include <gtest/gtest.h>

#include <filesystem>
#include <string>

namespace et {

// Matches text that equals the contents of `file`, and otherwise shows the first line that
// differs. A missing file is a mismatch. With ET_UPDATE_GOLDEN=1 it writes the file instead.
::testing::Matcher<const std::string&> MatchesGolden(std::filesystem::path file);

}  // namespace et
