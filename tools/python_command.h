#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace et {

// Returns the folder of the et_replay Python package that came with this program, if there is one.
std::optional<std::filesystem::path> FindPythonPackage();

// Returns the command that runs `main()` of `module` in this program's Python package. Returns
// nullopt if there is no package or no Python, as after cmake --install.
std::optional<std::vector<std::string>> PythonCommand(const std::string& module);

}  // namespace et
