#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "et/base/result.h"
#include "et/launch/identity.h"

namespace et {

// A rank's access to Python. The replay does not hold the GIL, so an operator that is written in
// Python acquires the GIL itself.
class PythonHost {
 public:
  virtual ~PythonHost() = default;

  virtual Status Import(const std::string& module) = 0;
  // Compiles or looks up the code that `call` (JSON) describes. `kind` is "graph", "triton" or
  // "function" (see ops/added_ops.h). Returns the number that et_replay::call takes to run it.
  virtual Result<std::int64_t> Prepare(const std::string& kind, const std::string& call) = 0;
  // Makes a group of the named c10d backend for each list of ranks; all ranks must pass the same
  // lists. Returns the groups' names in c10d's registry, with an empty name if this rank is not a
  // member.
  virtual Result<std::vector<std::string>> CreateGroups(const std::string& backend,
                                                        const std::vector<std::vector<int>>& groups,
                                                        const Identity& identity,
                                                        std::chrono::milliseconds timeout) = 0;
};

}  // namespace et
