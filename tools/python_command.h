#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <vector>

namespace et {

// The folder of the et_replay package that came with this program, if one did.
std::optional<std::filesystem::path> FindPythonPackage();

// The command that runs `main()` of a module of the Python package that goes with this program.
// Empty if there is none, as after cmake --install.
std::optional<std::vector<std::string>> PythonCommand(const std::string& module);

}  // namespace et
