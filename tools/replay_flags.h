#pragma once

#include <optional>
#include <string>
#include <vector>

#include "et/param/command.h"

namespace et {

// Empty if the program should go on; otherwise the status to exit with.
std::optional<int> ParseReplayFlags(std::vector<std::string> arguments, ReplayCommand& command);

}  // namespace et
