#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "et/base/result.h"
#include "et/chakra/file.h"

namespace et::chakra {

// Global ranks by a group's number. Number 0 is all ranks, and needs no entry.
using Groups = std::map<int, std::vector<int>>;

// The simulator's --comm-group-configuration.
std::string GroupsJson(const Groups& groups);

// Those of the JSON files beside `trace`, a file named after it first. Empty if none has any. The
// error is that of a file with "group" in its name.
Result<Groups> FindGroupsBeside(const std::filesystem::path& trace);

// Those that the official converter leaves in a metadata node. An empty list is all ranks.
Groups GroupsInNodes(const File& file);

}  // namespace et::chakra
