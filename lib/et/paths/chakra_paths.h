#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "et/paths/job_paths.h"

namespace et {

struct ChakraPaths {
  JobPaths job;
  int world_size = 1;  // Highest rank in the file names + 1. A single file's siblings count too.
};

// Finds the Chakra files at `path`, which is a file, a folder, or the PREFIX of PREFIX.<rank>.et.
// Empty if there are none, or if the folder also has execution traces.
std::optional<ChakraPaths> FindChakraFiles(const std::filesystem::path& path);

// Every folder at or below `root` that holds Chakra files, sorted.
std::vector<std::filesystem::path> FindChakraFolders(const std::filesystem::path& root);

inline constexpr std::string_view kWhyChakraHasNoCompute =
    "Chakra files hold no operator's strides or true dataflow, so their compute cannot be replayed";

}  // namespace et
