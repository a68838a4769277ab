#pragma once

#include <string>
#include <vector>

namespace et {

class PythonHost;

// The main function of et_replay and comm_replay; `name` says which. The process becomes either one
// rank or the supervisor that starts the ranks. libet_engine exports only this symbol.
[[gnu::visibility("default")]] int RunReplayProgram(const std::string& name,
                                                    const std::vector<std::string>& arguments,
                                                    PythonHost* python = nullptr) noexcept;

}  // namespace et
