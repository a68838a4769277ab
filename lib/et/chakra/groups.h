#pragma once

#include <filesystem>
#include <map>
#include <string>
#include <vector>

#include "et/base/result.h"
#include "et/chakra/file.h"

namespace et::chakra {

// Maps a process group's number to its global ranks. Group 0 means all ranks and needs no entry.
using Groups = std::map<int, std::vector<int>>;

// Returns the contents of the file that ASTRA-sim takes as --comm-group-configuration.
std::string GroupsJson(const Groups& groups);

// Reads the groups from a JSON file in the folder of `trace`, trying names most like the trace's
// first. Returns no groups if none are found. Fails only on an invalid file named *group*.
Result<Groups> FindGroupsBeside(const std::filesystem::path& trace);

// Returns the groups that Chakra's converter stores in metadata nodes. An empty list is all ranks.
Groups GroupsInNodes(const File& file);

// Returns 0 for the default group, and for a node that is no collective.
int GroupNumberOf(const Node& node);

}  // namespace et::chakra
