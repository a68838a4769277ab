#include "python_command.h"

#include <filesystem>

#include "et/launch/identity.h"
#include "et/launch/supervisor.h"

namespace et {

std::optional<std::vector<std::string>> PythonCommand(const std::string& module) {
  const std::filesystem::path site = SiblingProgram(ET_PYTHON_SITE);
  const std::string python =
      ProcessEnvironment().emplace("ET_REPLAY_PYTHON", ET_PYTHON_EXECUTABLE).first->second;
  if (std::error_code ignored;
      python.empty() || !std::filesystem::exists(site / "et_replay/__init__.py", ignored)) {
    return std::nullopt;
  }
  // The working folder stays first for the user's modules, but may hold PARAM's et_replay.
  return {{python, "-c",
           "import sys; sys.path.insert(0, sys.argv.pop(1)); import et_replay; del sys.path[0]; "
           "from et_replay." +
               module + " import main; main()",
           site.lexically_normal()}};
}

}  // namespace et
