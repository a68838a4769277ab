#pragma once

#include <functional>
#include <string>
#include <vector>

#include "et/base/result.h"
#include "et/launch/identity.h"

namespace et {

// Runs a command in this process's group and terminal, and returns its exit status as a shell
// reports it. A signal reaches the command once, whether it was sent to this process or to the
// group. If this process is killed, so are the command and its descendants. Signals stay blocked
// afterwards. `on_poll` is called about five times a second.
Result<int> RunWrappedJob(const std::vector<std::string>& command, const Environment& environment,
                          const std::function<void()>& on_poll);

}  // namespace et
