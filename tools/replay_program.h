#pragma once

#include <string>
#include <vector>

namespace et {

class PythonHost;

// The whole of the program called `name`, which is et_replay or comm_replay: a supervisor, or one
// rank. It is all that the engine's shared library exports.
[[gnu::visibility("default")]] int RunReplayProgram(const std::string& name,
                                                    const std::vector<std::string>& arguments,
                                                    PythonHost* python = nullptr) noexcept;

}  // namespace et
