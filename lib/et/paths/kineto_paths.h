#pragma once

#include <filesystem>
#include <optional>

#include "et/paths/job_paths.h"

namespace et {

// The rank in the trace's "distributedInfo", or else the rank in its file name.
std::optional<int> RankOfKinetoTrace(const std::filesystem::path& file);

// Finds the Kineto trace of `rank`. `named` is the file itself or a folder to search. Without
// `named`, looks beside the rank's execution trace.
std::optional<std::filesystem::path> KinetoTraceOf(
    const RankPaths& paths, int rank, const std::optional<std::filesystem::path>& named);

}  // namespace et
