#pragma once

#include <filesystem>
#include <optional>
#include <string>
#include <string_view>

#include "et/base/result.h"

namespace et {

// The message for the current errno.
std::string SystemReason();

// Reads up to `limit` bytes from the start of a file, unzipping it if it is gzip. Sets
// `ended_early`, if given, to whether the gzip data is truncated.
Result<std::string> ReadStart(const std::filesystem::path& path, std::size_t limit,
                              bool* ended_early = nullptr);

// Reads a whole file without unzipping it.
Result<std::string> ReadFile(const std::filesystem::path& path);

// Whether `path` is `folder` or inside it. Compares the strings only and does not resolve links.
inline bool IsUnder(std::string_view path, std::string_view folder) {
  return path.starts_with(folder) && (path.size() == folder.size() || path[folder.size()] == '/');
}

// Returns false if `path` is a symlink that points outside its own folder. An untrusted job could
// use that link to reach the user's files.
bool StaysInItsFolder(const std::filesystem::path& path);

// Returns the regular file `name` in `folder`, or nullopt if it is missing or is a symlink that
// leaves the folder. Only the last component of `name` is used.
std::optional<std::filesystem::path> FindFileInside(const std::filesystem::path& folder,
                                                    std::string_view name);

// Whether another process holds a write lock on the file, as a recorder does on its notes.
bool IsLockedForWriting(const std::filesystem::path& path);

// Writes `text` to the descriptor `file`. On failure, errno has the reason.
bool WriteAll(int file, std::string_view text);

// Atomically replaces the file at `path`, following symlinks: after a kill or a full disk it holds
// either the old text or the new. A device, pipe or open descriptor is written in place.
Status WriteAtomically(const std::filesystem::path& path, std::string_view text);

// Fails if WriteAtomically would fail because of a missing folder or permission.
Status CheckWritable(const std::filesystem::path& path);

// Makes the folder and its parents, and fails if no file can be written there.
Status MakeWritableFolder(const std::filesystem::path& folder);

// Replaces `file` with a gzipped copy named FILE.gz.
Status GzipFile(const std::filesystem::path& file);

// A new private folder, removed with its contents when this object is destroyed.
class TemporaryFolder {
 public:
  // Creates the folder in `parent`, or in the system's temporary folder if `parent` is empty.
  static Result<TemporaryFolder> Create(const std::filesystem::path& parent = {},
                                        std::string_view prefix = "et_replay-");

  TemporaryFolder(TemporaryFolder&& other) noexcept;
  TemporaryFolder& operator=(TemporaryFolder&&) = delete;
  ~TemporaryFolder();

  // Call this from main. An interrupt, a closed pipe or a termination signal then removes every
  // temporary folder before the process ends.
  static void RemoveAllOnSignal();

  const std::filesystem::path& path() const { return path_; }

 private:
  explicit TemporaryFolder(std::filesystem::path path) : path_(std::move(path)) {}

  std::filesystem::path path_;
};

}  // namespace et
