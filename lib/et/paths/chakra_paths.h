#pragma once

#include <filesystem>
#include <optional>
#include <string_view>

#include "et/paths/job_paths.h"

namespace et {

struct ChakraPaths {
  JobPaths job;
  int world_size = 1;  // By the names of the files, those beside a lone one too.
};

// The Chakra files at `path`: one file, a folder, or the PREFIX of PREFIX.<rank>.et. Empty if there
// is none, or if the folder has execution traces too.
std::optional<ChakraPaths> FindChakraFiles(const std::filesystem::path& path);

// Every folder at or below `root` that holds some, sorted.
std::vector<std::filesystem::path> FindChakraFolders(const std::filesystem::path& root);

inline constexpr std::string_view kWhyChakraHasNoCompute =
    "Chakra files hold no operator's strides or true dataflow, so their compute cannot be replayed";

}  // namespace et
