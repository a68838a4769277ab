#ifndef ET_PATHS_KINETO_PATHS_H_
#define ET_PATHS_KINETO_PATHS_H_

#include <filesystem>
#include <optional>

namespace et {

// By what it says of itself, else by its name.
std::optional<int> RankOfKinetoTrace(const std::filesystem::path& file);

// `path` itself if it is a file; in a folder, the Kineto trace of `rank`, by what it says of
// itself, else by its name.
std::optional<std::filesystem::path> FindKinetoTrace(const std::filesystem::path& path, int rank);

}  // namespace et

#endif  // ET_PATHS_KINETO_PATHS_H_
