#pragma once

#include <optional>
#include <string>
#include <vector>

#include "et/param/command.h"

namespace et {

// Parses the flags into `command`. Returns an exit status if the program should stop, else nullopt.
std::optional<int> ParseReplayFlags(std::vector<std::string> arguments, ReplayCommand& command);

}  // namespace et
