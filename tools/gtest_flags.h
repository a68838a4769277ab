#pragma once

#include <filesystem>
#include <vector>

#include "et/base/result.h"

namespace et {

// The report that --gtest_output asks for. GoogleTest ignores a failed write, so it writes to the
// memory file `draft`, and Write copies that to `file`.
struct GoogleTestReport {
  Status CheckPath() const;
  Status Write() const;

  std::filesystem::path file;  // Empty if none is asked for.
  std::filesystem::path draft;
};

// Moves the --gtest_ flags out of `arguments` and initializes GoogleTest with only those, since it
// would otherwise answer --help itself.
GoogleTestReport TakeGoogleTestFlags(std::vector<char*>& arguments);

}  // namespace et
