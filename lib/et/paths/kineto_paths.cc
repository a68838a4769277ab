#include "et/paths/kineto_paths.h"

#include <algorithm>
#include <regex>
#include <set>

#include "et/base/files.h"
#include "et/base/text.h"
#include "et/paths/content.h"

namespace et {

namespace fs = std::filesystem;

std::optional<int> RankOfKinetoTrace(const fs::path& file) {
  static const std::regex kRank(R"("distributedInfo"\s*:\s*\{[^{}]{0,200}?"rank"\s*:\s*(\d{1,7}))");
  const Result<std::string> start = ReadStart(file, std::size_t{16} << 10U);
  std::smatch found;
  if (start.ok() && std::regex_search(*start, found, kRank)) {
    return ParseInteger<int>(found.str(1));
  }
  return RankInFileName(file.filename().string());
}

std::optional<fs::path> KinetoTraceOf(const RankPaths& paths, int rank,
                                      const std::optional<fs::path>& named) {
  // In a job of several ranks, FindJob has already paired each rank with its Kineto trace.
  if (!named && (paths.kineto || !paths.is_alone)) return paths.kineto;
  const fs::path path = named ? *named : fs::absolute(paths.trace).parent_path();
  std::error_code ignored;
  if (!fs::is_directory(path, ignored)) return path;
  std::set<fs::path> files;
  for (const fs::directory_entry& entry : fs::directory_iterator(path, ignored)) {
    if (entry.is_regular_file(ignored) && IdentifyFile(entry.path()) == Content::kKineto) {
      files.insert(entry.path());
    }
  }
  const auto found = std::ranges::find_if(
      files, [&](const fs::path& file) { return RankOfKinetoTrace(file).value_or(0) == rank; });
  return found == files.end() ? std::nullopt : std::optional(*found);
}

}  // namespace et
