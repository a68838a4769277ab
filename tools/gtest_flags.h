#pragma once

#include <filesystem>
#include <vector>

#include "et/base/result.h"

namespace et {

// The report that --gtest_output asks for. GoogleTest ignores write errors, so it is pointed at the
// in-memory file `draft`, and Write copies the draft to `file`.
struct GoogleTestReport {
  Status CheckPath() const;
  Status Write() const;

  std::filesystem::path file;  // Empty if no report was requested.
  std::filesystem::path draft;
};

// Moves the --gtest_ flags out of `arguments` and initializes GoogleTest with only those flags.
// Given all the arguments, GoogleTest would answer --help itself.
GoogleTestReport TakeGoogleTestFlags(std::vector<char*>& arguments);

}  // namespace et
