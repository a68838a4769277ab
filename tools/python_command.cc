#include "python_command.h"

#include "et/launch/identity.h"
#include "et/launch/supervisor.h"

namespace et {

std::optional<std::filesystem::path> FindPythonPackage() {
  const std::filesystem::path package = SiblingProgram(ET_PYTHON_SITE "/et_replay");
  std::error_code ignored;
  if (!std::filesystem::exists(package / "__init__.py", ignored)) return std::nullopt;
  return package.lexically_normal();
}

std::optional<std::vector<std::string>> PythonCommand(const std::string& module) {
  const std::optional<std::filesystem::path> package = FindPythonPackage();
  const std::string python =
      ProcessEnvironment().emplace("ET_REPLAY_PYTHON", ET_PYTHON_EXECUTABLE).first->second;
  if (python.empty() || !package) return std::nullopt;
  // The working folder may hold PARAM's et_replay package, so ours goes first in sys.path, but only
  // for this import. The user's modules are still found in the working folder first.
  return {{python, "-c",
           "import sys; sys.path.insert(0, sys.argv.pop(1)); import et_replay; del sys.path[0]; "
           "from et_replay." +
               module + " import main; main()",
           package->parent_path()}};
}

}  // namespace et
