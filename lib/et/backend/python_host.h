#pragma once

#include <chrono>
#include <cstdint>
#include <string>
#include <vector>

#include "et/base/result.h"
#include "et/launch/identity.h"

namespace et {

// The interpreter that a rank runs in when it needs one. The rank does not hold its
// lock, so an operator that is written in Python takes it for itself.
class PythonHost {
 public:
  virtual ~PythonHost() = default;

  virtual Status Import(const std::string& module) = 0;
  // Makes ready the work of one of the operators in ops/added_ops.h, and returns the number by
  // which the operator et_replay::call runs it. `call` is JSON.
  virtual Result<std::int64_t> Prepare(const std::string& kind, const std::string& call) = 0;
  // Makes a group of the named c10d backend for each list of ranks; all ranks call this alike.
  // Returns their names in c10d's registry, and an empty one where this rank is no member.
  virtual Result<std::vector<std::string>> CreateGroups(const std::string& backend,
                                                        const std::vector<std::vector<int>>& groups,
                                                        const Identity& identity,
                                                        std::chrono::milliseconds timeout) = 0;
};

}  // namespace et
