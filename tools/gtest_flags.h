#pragma once

#include <filesystem>
#include <vector>

#include "et/base/result.h"

namespace et {

// The report that --gtest_output asks for. GoogleTest does not notice a failed write, so it writes
// to memory first.
struct GoogleTestReport {
  Status CheckPath() const;
  Status Write() const;

  std::filesystem::path file;  // Empty if none is asked for.
  std::filesystem::path draft;
};

// GoogleTest would answer --help with its own, so it sees only its own flags.
GoogleTestReport TakeGoogleTestFlags(std::vector<char*>& arguments);

}  // namespace et
