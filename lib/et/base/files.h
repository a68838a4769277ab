#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "et/base/result.h"

namespace et {

// The text of errno.
std::string SystemReason();

// Up to `limit` bytes from the start of a file, unzipped if it is gzip. `ended_early` is told
// whether that gzip data is cut off.
Result<std::string> ReadStart(const std::filesystem::path& path, std::size_t limit,
                              bool* ended_early = nullptr);

// The bytes of a file as they are.
Result<std::string> ReadFile(const std::filesystem::path& path);

// Whether `path` is `folder` or lies in it, by their text alone.
inline bool IsUnder(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

// False for a link that leads out of the folder it lies in, as a stranger's might to reach the
// user's own files.
bool StaysInItsFolder(const std::filesystem::path& path);

// The regular file called `name` in `folder`, if it stays there. Only the last part of the name
// counts.
std::optional<std::filesystem::path> FindFileInside(const std::filesystem::path& folder,
                                                    std::string_view name);

// To an open file. On failure errno has the reason.
bool WriteAll(int file, std::string_view text);

// Replaces the file at `path`, or at the end of its links, in one step: after a kill or a full
// disk it holds the old text or the new. A device, pipe or open descriptor is written in place.
Status WriteAtomically(const std::filesystem::path& path, std::string_view text);

// Fails if WriteAtomically would, for want of a folder or of permission.
Status CheckWritable(const std::filesystem::path& path);

// Makes the folder and its parents, and fails if no file can be written there.
Status MakeWritableFolder(const std::filesystem::path& folder);

// Replaces a file by its gzipped form, named with .gz at the end.
Status GzipFile(const std::filesystem::path& file);

// A new private folder, removed with its contents when this object goes.
class TemporaryFolder {
 public:
  // In `parent`, else in the system's temporary folder.
  static Result<TemporaryFolder> Create(const std::filesystem::path& parent = {},
                                        std::string_view prefix = "et_replay-");

  TemporaryFolder(TemporaryFolder&& other) noexcept;
  TemporaryFolder& operator=(TemporaryFolder&&) = delete;
  ~TemporaryFolder();

  // For a program's main: an interrupt, a closed pipe or a request to end then removes every folder
  // first.
  static void RemoveAllOnSignal();

  const std::filesystem::path& path() const { return path_; }

 private:
  explicit TemporaryFolder(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
};

}  // namespace et
