#pragma once

#include <filesystem>
#include <optional>

#include "et/paths/job_paths.h"

namespace et {

// By what it says of itself, else by its name.
std::optional<int> RankOfKinetoTrace(const std::filesystem::path& file);

// The rank's Kineto trace: the file `named`, or the rank's in that folder; else the one beside its
// execution trace.
std::optional<std::filesystem::path> KinetoTraceOf(
    const RankPaths& paths, int rank, const std::optional<std::filesystem::path>& named);

}  // namespace et
