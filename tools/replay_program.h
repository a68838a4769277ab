#pragma once

#include <string>
#include <vector>

namespace et {

class PythonHost;

// The main function of `name`, which is et_replay or comm_replay. The process becomes either the
// supervisor or one rank. This is the only symbol that the engine's shared library exports.
[[gnu::visibility("default")]] int RunReplayProgram(const std::string& name,
                                                    const std::vector<std::string>& arguments,
                                                    PythonHost* python = nullptr) noexcept;

}  // namespace et
