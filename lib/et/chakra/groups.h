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

// The file for ASTRA-sim's --comm-group-configuration.
std::string GroupsJson(const Groups& groups);

// Reads the groups from a JSON file in the folder of `trace`, trying the most similar name first.
// Empty if no file has any. Fails only for an invalid file with "group" in its name.
Result<Groups> FindGroupsBeside(const std::filesystem::path& trace);

// The groups that Chakra's own converter stores in a metadata node. An empty list means all ranks.
Groups GroupsInNodes(const File& file);

}  // namespace et::chakra
