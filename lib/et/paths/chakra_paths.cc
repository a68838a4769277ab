#include "et/paths/chakra_paths.h"

#include <algorithm>
#include <set>

#include "et/base/text.h"
#include "et/paths/content.h"

namespace et {
namespace fs = std::filesystem;
namespace {

// A Chakra file may lack the header record that identifies it, so its name is checked too.
bool IsChakraFile(const fs::path& file) {
  using enum Content;
  const std::string name = file.filename().string();
  std::error_code ignored;
  if (name.starts_with('.') || !fs::is_regular_file(file, ignored)) return false;
  const bool has_et_extension = name.ends_with(".et") || name.ends_with(".et.gz");
  if (!has_et_extension && !name.ends_with(".pb") && file.has_extension()) return false;
  const Content content = IdentifyFile(file);
  return content == kChakraProtobuf ||
         (has_et_extension && (content == kUnknown || content == kEmpty || content == kUnreadable));
}

// FindJob reports any empty or truncated JSON file as a damaged trace. Do not count a very short
// file with "group" in its name, which is assumed to be Chakra's process group file.
bool HasExecutionTraces(const fs::path& folder) {
  constexpr std::uintmax_t kLeastTraceBytes = 128;
  const Result<JobPaths> job = FindJob(folder);
  std::error_code ignored;
  return job.ok() && std::ranges::any_of(job->ranks, [&](const RankPaths& rank) {
           return !Contains(rank.trace.filename().string(), "group") ||
                  file_size(rank.trace, ignored) >= kLeastTraceBytes;
         });
}

// Returns the part of `name` before its last number: "job." for job.3.et.
std::string PrefixOf(const std::string& name) {
  const std::size_t last = name.find_last_of("0123456789");
  return name.substr(0,
                     last == std::string::npos ? 0 : name.find_last_not_of("0123456789", last) + 1);
}

}  // namespace

std::optional<ChakraPaths> FindChakraFiles(const fs::path& path) {
  std::error_code ignored;
  const bool is_folder = fs::is_directory(path, ignored);
  const bool is_file = !is_folder && fs::exists(path, ignored);
  if (is_file && !IsChakraFile(path)) return std::nullopt;
  const std::string prefix = is_file ? PrefixOf(path.filename()) : path.filename().string() + ".";
  const fs::path folder = is_folder ? path : path.has_parent_path() ? path.parent_path() : ".";
  ChakraPaths found{.job = {.is_folder = !is_file}};
  for (const fs::path& file : fs::directory_iterator(folder, ignored)) {
    const std::string name = file.filename().string();
    if ((!is_folder && PrefixOf(name) != prefix) || !IsChakraFile(file)) continue;
    const std::optional<int> rank = RankInFileName(name);
    found.world_size = std::max(found.world_size, rank.value_or(0) + 1);
    if (is_file && file.filename() != path.filename()) continue;
    found.job.ranks.push_back(
        {.rank = rank, .trace = file, .name = name, .is_rank_spelled_out = true});
  }
  if (found.job.ranks.empty() || (is_folder && HasExecutionTraces(path))) return std::nullopt;
  ArrangeRanks(found.job);
  return found;
}

std::vector<fs::path> FindChakraFolders(const fs::path& root) {
  std::set<fs::path> folders;
  std::error_code ignored;
  for (const fs::path& file : fs::recursive_directory_iterator(
           root, fs::directory_options::skip_permission_denied, ignored)) {
    if (!folders.contains(file.parent_path()) && IsChakraFile(file)) {
      folders.insert(file.parent_path());
    }
  }
  return {folders.begin(), folders.end()};
}

}  // namespace et
