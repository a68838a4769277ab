#pragma once

#include <functional>
#include <string>
#include <vector>

#include "et/base/result.h"
#include "et/launch/identity.h"

namespace et {

// Runs a command in this process's group and terminal, and returns its status as a shell gives it.
// A signal reaches it once, whether that was sent to this process or to the group. If this process
// is killed, so are the job and its descendants. Signals stay blocked afterwards.
Result<int> RunWrappedJob(const std::vector<std::string>& command, const Environment& environment,
                          const std::function<void()>& now_and_then);

}  // namespace et
