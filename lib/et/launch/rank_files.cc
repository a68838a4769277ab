#include "et/launch/rank_files.h"

#include <fmt/format.h>
#include <nlohmann/json.hpp>

#include <fstream>
#include <regex>
#include <set>

#include "et/base/files.h"
#include "et/base/text.h"

namespace et {
namespace fs = std::filesystem;
namespace {

// Reads up to 4 KiB from the start or the end of a regular file. Returns nullopt for a symlink,
// which always counts as the user's file.
std::optional<std::string> ReadEdge(const fs::path& file, std::ios::seekdir edge = std::ios::beg) {
  std::error_code error;
  if (!fs::is_regular_file(fs::symlink_status(file, error))) return std::nullopt;
  std::string text(std::min<std::uintmax_t>(fs::file_size(file, error), 4096), '\0');
  std::ifstream in(file, std::ios::binary);
  in.seekg(edge == std::ios::end ? -std::ssize(text) : 0, edge);
  return in.read(text.data(), std::ssize(text)) ? std::optional(text) : std::nullopt;
}

bool IsOwnGzip(const fs::path& file, bool has_notes) {
  constexpr std::size_t kHeaderBytes = 200;
  const std::optional<std::string> stored = ReadEdge(file);
  if (!stored || stored->empty()) return stored && has_notes;
  const Result<std::string> start = ReadStart(file, kHeaderBytes);
  return start.ok() && Contains(*start, kGzipMember);
}

bool HasEntry(const fs::path& path) {
  std::error_code ignored;
  return fs::exists(fs::symlink_status(path, ignored));
}

}  // namespace

RankFiles::RankFiles(const fs::path& folder, int rank)
    : stem_(folder / fmt::format("rank-{}", rank)), writer_{.rank = rank} {
  const std::optional<std::string> notes_start = ReadEdge(notes());
  const auto header = nlohmann::json::parse(FirstLine(notes_start.value_or("")), nullptr, false);
  // Empty notes count as the recorder's, because a kill or a full disk can leave a file empty.
  const bool has_notes = header.contains("et_replay_notes") || notes_start == "";
  const auto member = [&]<typename Value>(const char* key, const Value& absent) {
    const bool fits = header.contains(key) &&
                      (std::is_class_v<Value> ? header[key].is_string() : header[key].is_number());
    return fits ? header[key].get<Value>() : absent;
  };
  writer_ = {member("run", std::string()), rank, member("world_size", 1), member("depth", 0),
             member("restart", 0)};
  time_ms_ = static_cast<std::int64_t>(member("time_ms", 0.0));
  is_hang_mode_ = header.contains("hang_mode") && header["hang_mode"] == true;

  // A trace that PyTorch's observer wrote for an earlier release has no "recorder" field. It is
  // recognised by having the same process id as the notes.
  const std::optional<std::string> start = ReadEdge(trace());
  const std::string line = start.value_or("").substr(0, start.value_or("").find("\"nodes\""));
  const bool has_trace =
      Contains(line, R"("recorder": "et_replay")") ||
      (has_notes && start &&
       (start->empty() || Contains(line, fmt::format(R"("pid": {},)", member("pid", 0)))));
  if (has_trace || has_notes) {
    static const std::regex kResource(R"([0-9a-f]{32}\.py|nid_\d+_tid_\d+\.dat)");
    const fs::path resources = stem_ + "_resources";
    std::error_code ignored;
    for (const fs::path& file : fs::directory_iterator(resources, ignored)) {
      if (std::regex_match(file.filename().string(), kResource) &&
          !fs::is_symlink(resources, ignored)) {
        own_.push_back(file);
      }
    }
  }
  const fs::path zipped = stem_ + ".json.gz";
  for (const auto& [file, is_own] : {std::pair(trace(), has_trace),
                                     {zipped, IsOwnGzip(zipped, has_notes)},
                                     {notes(), has_notes}}) {
    if (is_own) own_.push_back(file);
    if (!is_own && HasEntry(file)) foreign_ = file;
  }
}

std::vector<RankFiles> RankFiles::In(const fs::path& folder) {
  std::set<int> ranks;
  std::error_code ignored;
  for (const fs::path& file : fs::directory_iterator(folder, ignored)) {
    const std::string stem = (file.extension() == ".gz" ? file.stem() : file).stem().string();
    if (!stem.starts_with("rank-")) continue;
    if (const std::optional<int> rank = ParseInteger<int>(stem.substr(5))) ranks.insert(*rank);
  }
  std::vector<RankFiles> found;
  for (const int rank : ranks) {
    if (RankFiles files(folder, rank); files.has_own_files()) found.push_back(std::move(files));
  }
  return found;
}

bool RankFiles::IsBeingWritten() const { return IsLockedForWriting(notes()); }

bool RankFiles::HasWholeStep() const {
  std::ifstream file(notes());
  for (std::string line; std::getline(file, line);) {
    if (line.starts_with(R"({"end":)")) return line.starts_with(R"({"end":true)");
  }
  return false;
}

bool RankFiles::EndedBeforeItsStep() const {
  const std::string end = ReadEdge(notes(), std::ios::end).value_or("");
  return !is_hang_mode_ && Contains(end, "\n{\"end\":false");
}

bool RankFiles::MoveTo(const fs::path& folder) const {
  const RankFiles there(folder, rank());
  if (there.foreign_file()) return false;
  there.Remove();
  const fs::path own_folder = fs::path(stem_).parent_path();
  std::error_code error;
  for (const fs::path& file : own_) {
    const fs::path target = folder / file.lexically_relative(own_folder);
    fs::create_directories(target.parent_path(), error);
    fs::rename(file, target, error);
    if (error) return false;
  }
  RemoveEmptyResources();
  return true;
}

void RankFiles::Remove() const {
  for (const fs::path& file : own_) unlink(file.c_str());
  RemoveEmptyResources();
}

void RankFiles::RemoveEmptyResources() const {
  if (has_own_files()) rmdir((stem_ + "_resources").c_str());
}

}  // namespace et
