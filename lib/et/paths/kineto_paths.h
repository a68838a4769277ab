#ifndef ET_PATHS_KINETO_PATHS_H_
#define ET_PATHS_KINETO_PATHS_H_

#include <filesystem>
#include <optional>

#include "et/paths/job_paths.h"

namespace et {

// By what it says of itself, else by its name.
std::optional<int> RankOfKinetoTrace(const std::filesystem::path& file);

// `path` itself if it is a file; in a folder, the Kineto trace of `rank`, by what it says of
// itself, else by its name.
std::optional<std::filesystem::path> FindKinetoTrace(const std::filesystem::path& path, int rank);

// That of `paths`; for a trace that was named alone, the one of `rank` in its folder.
std::optional<std::filesystem::path> KinetoTraceBeside(const RankPaths& paths, int rank);

}  // namespace et

#endif  // ET_PATHS_KINETO_PATHS_H_
