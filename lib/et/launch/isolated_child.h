#pragma once

#include <memory>
#include <string>
#include <vector>

#include "et/isolation/isolation.h"
#include "et/launch/child.h"

namespace et {

// Prepares the scratch folder, and proves by trying that this machine
// isolates a process as asked.
Status PrepareAndTry(const Isolation& isolation);

// The child is the command's tracer, and ends with its status.
Result<std::unique_ptr<Child>> StartIsolated(const std::vector<std::string>& command,
                                             const Environment& environment,
                                             const Isolation& isolation);

}  // namespace et
