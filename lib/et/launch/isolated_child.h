#pragma once

#include <memory>
#include <string>
#include <vector>

#include "et/isolation/isolation.h"
#include "et/launch/child.h"

namespace et {

// Prepares the scratch folder, and runs a trial process to check that isolation works here.
Status PrepareAndTry(const Isolation& isolation);

// The returned child is the command's tracer, and exits with the command's status.
Result<std::unique_ptr<Child>> StartIsolated(const std::vector<std::string>& command,
                                             const Environment& environment,
                                             const Isolation& isolation);

}  // namespace et
